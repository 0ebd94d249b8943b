"""The lines here are short, model-written reconstructions of what each program prints."""

import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gputui.jobs.logs.diagnose import diagnose
from gputui.jobs.logs.diagnosis import (
    NO_ERROR_SHOWN,
    UNKNOWN_ERROR,
    Cure,
    DeathCause,
    Diagnosis,
    Ending,
    Signature,
    Topic,
)
from gputui.jobs.logs.troubles import access, capacity, hardware, slurm, software
from gputui.jobs.logs.troubles.signatures import SIGNATURES, TOPICS

LOGS = Path(__file__).parent.parent / "logs"
EXPECTED = list(csv.DictReader((LOGS / "expected.tsv").read_text().splitlines(), delimiter="\t"))
TRACEBACK = 'Traceback (most recent call last):\n  File "run.py", line 9, in <module>\n    main()\n'
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
BUG = TRACEBACK + "KeyError: 'label'\n"
TRAINING = "".join(f"epoch {epoch} loss 0.{90 - epoch}\n" for epoch in range(1, 5))
TIME_LIMIT = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n"
NODE_FAILURE = TIME_LIMIT.replace("TIME LIMIT", "NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS")
CANCELLED = TIME_LIMIT.replace(" DUE TO TIME LIMIT", "")
PREEMPTED = TIME_LIMIT.replace("TIME LIMIT", "PREEMPTION")
STALL = "[rank0]:[E101 ProcessGroupNCCL.cpp:6] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=812,\n"
TASK_FAILED = "srun: error: n2: task 1: Exited with exit code 1\n"
OOM_KILL = "slurmstepd: error: Detected 2 oom_kill events in StepId=7.0.\n"
NO_CUINIT = "2026-01-01 10:00:00.1: E cuda_driver.cc:1] failed call to cuInit: CUDA_ERROR_NO_DEVICE\n"


def read(text, ending=None):
    return diagnose(enumerate(text.split("\n"), 1), ending)


def read_file(name, ending=None):
    return read((LOGS / name).read_text(encoding="utf-8"), ending)


@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["log"])
@pytest.mark.parametrize("with_slurm", [False, True])
def test_stored_logs(row, with_slurm):
    state = {"0": "COMPLETED", "137": "OUT_OF_MEMORY", "143": "TIMEOUT"}.get(row["exit"], "FAILED")
    ending = Ending(state, int(row["exit"])) if with_slurm else None
    assert (read_file(row["log"], ending).cause or "none") == row["cause"]


@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["log"])
@pytest.mark.parametrize("shape", [" 3: {}", "[2026-01-01 10:00:00] {}", "\x1b[1;31m{}\x1b[0m", "{}\r", "(w pid=7) {}"])
def test_prefixes_colours_and_line_ends_change_nothing(row, shape):
    lines = (LOGS / row["log"]).read_text(encoding="utf-8").splitlines()
    assert read("\n".join(map(shape.format, lines))).trouble == read_file(row["log"]).trouble


@pytest.mark.parametrize(
    ("log", "line"),
    [("02.log", 3), ("03.log", 11), ("04.log", 8), ("05.log", 1), ("13.log", 1), ("20.log", 6), ("24.log", 2)],
)
def test_evidence_is_the_first_cause_or_the_programs_last_error(log, line):
    assert read_file(log).evidence.number == line


@pytest.mark.parametrize("log", ["16.log", "21.log"])
def test_a_job_that_went_well_has_no_evidence(log):
    assert read_file(log) == Diagnosis()


@pytest.mark.parametrize(
    ("log", "name", "value"),
    [
        ("01.log", "card_capability", 9.0),
        ("01.log", "lowest_capability", 3.7),
        ("01.log", "highest_capability", 8.6),
        ("05.log", "name", "gromacs/2024.1-cuda"),
        ("06.log", "wanted_mib", 23021486912 / 2**20),
        ("10.log", "tokens_that_fit", 21488),
        ("12.log", "port", 29500),
        ("13.log", "driver_cuda", "11.4"),
        ("15.log", "card_mib", 39.39 * 1024),
        ("18.log", "card_capability", 7.0),
        ("18.log", "lowest_capability", 8.0),
        ("24.log", "node", "hop02"),
    ],
)
def test_details(log, name, value):
    assert getattr(read_file(log).details, name) == value


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ModuleNotFoundError: No module named 'timm'", "timm"),
        ("slurm_script: line 4: lmp: command not found", "lmp"),
        ("ImportError: libcudnn.so.9: cannot open shared object file", "libcudnn.so.9"),
        ("ERROR: Unable to locate a modulefile for 'cuda/99'", "cuda/99"),
    ],
)
def test_what_is_missing_is_named(text, name):
    assert read(text).details.name == name


LAST_WORDS = {
    "gpu-out-of-memory": [
        "cudaMalloc GpuBuffer::Allocate failed out of memory",
        "FATAL ERROR: CUDA error cudaMalloc(p, n) in file a.C, line 1\n on Pe 2 device 0: out of memory",
        "ERROR on proc 0: Insufficient memory on accelerator (pair_eam_gpu.cpp:1)",
        "FATAL ERROR: CUDA error cudaMalloc(pp, n) in file a.C on Pe 2 (n1 device 0): out of memory",
        "Fatal error:\nAllocating the device buffer failed. CUDA error #2\n(cudaErrorMemoryAllocation).",
        TRACEBACK + "openmm.OpenMMException: Error creating array posq: CUDA_ERROR_OUT_OF_MEMORY (2)",
        TRACEBACK + "errors_impl.ResourceExhaustedError: Graph execution error:\n\nOOM when allocating tensor",
        TRACEBACK + "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        " 40%|##  | 4/10\r 50%|### | 5/10" + TRACEBACK + OOM + " 50%|### | 5/10\nJob finished",
        TRACEBACK + OOM + BUG,
        TRACEBACK + "XlaRuntimeError: INTERNAL: failed to allocate 4GiB: CUDA_ERROR_OUT_OF_MEMORY",
        PREEMPTED + TRACEBACK + OOM,
        TRACEBACK + OOM + TRAINING + STALL,
        TRACEBACK + OOM + STALL + TIME_LIMIT,
        TRACEBACK + OOM + "wandb: epoch 3\nwandb: loss 0.2\nwandb: step 40\nwandb: acc 0.7",
        "caught: CUDA out of memory\nretrying with batch 1\n" + TRACEBACK + OOM,
        "bash: module: command not found\n" + TRACEBACK + OOM,
    ],
    "out-of-memory": [
        TRACEBACK + "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 80. GiB for an array",
        TRACEBACK + "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes",
        TRACEBACK + "MemoryError",
        "terminate called after throwing an instance of 'std::bad_alloc'",
        "slurm_script: line 8: 4711 Killed    python a.py",
        BUG + OOM_KILL,
        "FATAL ERROR: CUDA error cudaHostAlloc(p, n) in file a.C,\n line 1\n on Pe 2 device 0: out of memory",
        "slurmstepd: Exceeded step memory limit at some point.\n" + TASK_FAILED,
        TRACEBACK + "_queue.Empty\n" + TRACEBACK + "RuntimeError: DataLoader worker is killed by signal: Killed.",
        "srun: error: n1: task 0: Killed\n" + TIME_LIMIT + OOM_KILL,
        "slurmstepd: error: Job 7 exceeded memory limit (9 > 8), being killed\n" + CANCELLED,
        "caught: CUDA out of memory, retrying\n" + TRAINING + OOM_KILL,
    ],
    "time-limit": [
        TRACEBACK + "UncompletedJobError: Job not requeued because: timed-out",
        TIME_LIMIT + TRAINING + "saved last.pt\ndone",
        TIME_LIMIT + "srun: error: n1: task 0: Killed\n" + BUG,
        TIME_LIMIT + "saved last.pt; it can be resumed\ndone",
        "fatal: not a git repository\nNo module named 'apex'\n" + TIME_LIMIT,
        "ERROR: could not upload metrics\n" + TIME_LIMIT,
        "WARNING: CUDA out of memory, skipping batch\n" + TIME_LIMIT,
        "Exception in thread Thread-2:\n" + BUG + TIME_LIMIT,
        "bash: jq: command not found\n" + TIME_LIMIT,
        PREEMPTED + "resuming from last.pt\n" + TRAINING + TIME_LIMIT,
        "[2026-01-01T00:00:00.001] error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***",
    ],
    "no-gpu-visible": [
        "[12:00] [error] there are 0 CUDA devices",
        "cudaGetDeviceCount failed no CUDA-capable device is detected",
        "Cuda driver error 100 in call at file 'nvd_device.h' in line 1.",
        "FATAL ERROR: No CUDA devices found.",
        "No GPU found\n" + TASK_FAILED,
        TRACEBACK + "RuntimeError: the tool exited 1:\n  Error: no GPU found",
        "cudaGetDeviceCount failed initialization error",
        NO_CUINIT + TRACEBACK.replace("main()", "grow(gpus[0])") + "IndexError: list index out of range",
        "Fatal error:\nCannot run short-ranged nonbonded interactions on a GPU because no\nGPU is detected.",
        TRACEBACK + "RuntimeError: No HIP GPUs are available",
        TRACEBACK + "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory",
        TRACEBACK + "AssertionError: CUDA is not available",
        NO_CUINIT + TRACEBACK + "RuntimeError: Unable to initialize backend 'cuda': No visible GPU devices.",
    ],
    "gpu-too-old-or-new": [
        "W0101 a.cc:1] 'cuModuleLoadData(m)' failed with 'CUDA_ERROR_INVALID_PTX'\n" + TRACEBACK + "InternalError: x",
        "cudaMemcpyToSymbol: SetSim copy to cSim failed invalid device symbol",
        TRACEBACK + "RuntimeError: a GPU with CUDA capability 6 1 is not supported",
        "Kokkos::Cuda::initialize ERROR: likely mismatch of architecture",
        TRACEBACK + "RuntimeError: HIP error: invalid device function",
        TRACEBACK + "RuntimeError: FlashAttention only supports Ampere GPUs or newer.",
        TRACEBACK + "ValueError: awq is not supported for the current GPU. Minimum capability: 75.",
        "A GPU with CUDA capability sm_120 is not compatible with the current PyTorch installation.\n"
        + TRACEBACK
        + "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
        "WARNING: The gmx binary does not include support for the CUDA architecture of\nthe GPU\n\n"
        "Fatal error:\nCannot run on a GPU because no GPU is\ndetected.",
    ],
    "driver-too-old": [
        TRACEBACK + "RuntimeError: Triton Error [CUDA]: device kernel image is invalid",
        "FATAL ERROR: CUDA error on Pe 0 (n1): CUDA driver version is insufficient for CUDA runtime version",
        TRACEBACK + "OpenMMException: Error loading CUDA module: CUDA_ERROR_UNSUPPORTED_PTX_VERSION (222)",
        "E0101 10:00:00 dnn.cc:1] cudaErrorInsufficientDriver\n"
        + TRACEBACK
        + "XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed.",
    ],
    "environment": [
        TRACEBACK + "ImportError: libnvinfer.so.8: cannot open shared object file",
        "bash: line 2: /opt/lmod/libexec/lmod: No such file or directory",
        TRACEBACK.replace("run.py", "/v/site-packages/a/b.py") + "AttributeError: module 'torch' has no attribute 'x'",
        "conda: error: invalid choice: 'activate'",
        "run.sh: 4: exec: python: not found",
        "bash: ../md/bin/lmp: No such file or directory",
        "lmp: relocation error: libm.so.6: symbol exp not defined",
        TRACEBACK + "ImportError: libgomp.so.1: cannot allocate memory in static TLS block",
        "pmemd.cuda: error while loading shared libraries: libcufft.so.11: cannot open shared object file",
        "slurmstepd: error: execve(): namd3: No such file or directory\n" + TASK_FAILED,
        "FATAL:   could not open image /x/a.sif: no such file or directory",
        "slurm_script: line 3: python: command not found\nJob finished",
        "slurm_script: line 3: conda: command not found\n" + TRACEBACK + "SyntaxError: invalid syntax",
        TRACEBACK + "ImportError: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.30' not found",
        TRACEBACK + "ImportError: cannot import name 'Cache' from 'x' (/v/lib/site-packages/x/__init__.py)",
        TRACEBACK + "AssertionError: Torch not compiled with CUDA enabled",
    ],
    "distributed-setup": [
        TRACEBACK + "subprocess.CalledProcessError: Command 'ssh n2 true' returned non-zero exit status 255.",
        "W0101 a.cc:1] CUDA:1: invalid device ordinal\n" + TRACEBACK + "RuntimeError: No visible GPU devices.",
        "srun: error: Unable to create job step: More processors requested than permitted",
        "n1:1:1 [0] NCCL WARN socketFinalizeAccept: wrong type 3 != 4",
        TRACEBACK + "DistBackendError: NCCL error in: a.cpp:1\nLast error:\nDuplicate GPU detected : rank 1 and rank 0",
        TRACEBACK + "DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined.",
        TRACEBACK + "ValueError: env:// rendezvous: environment variable MASTER_ADDR expected, but not set",
        "n1:10:10 [0] bootstrap.cc:4 NCCL WARN Bootstrap : no socket interface found",
        "There are not enough slots available in the system to satisfy the 8",
        "srun: error: Unable to create step for job 7: More processors requested than permitted",
        STALL.replace("812", "1"),
        TRACEBACK + "ValueError: the number of nodes configured in SLURM `--nodes=2` does not match.",
        "Inconsistency in user input:\nThere were 4 GPU tasks found on node n1, but 3 GPUs were available.",
    ],
    "disk-full": [
        TRACEBACK + "errors_impl.ResourceExhaustedError: ckpt/a.tmp; No space left on device",
        TRACEBACK + "OSError: Not enough free space to write 9 bytes",
        TRACEBACK + "OSError: [Errno 122] Disk quota exceeded",
        "File input/output error:\nCannot write trajectory; maybe you are out of\ndisk space?",
        "cp: error writing 'a.nc': No space left on device",
    ],
    "shared-memory": [
        TRACEBACK.replace("main()", "lock = SemLock(kind)") + "OSError: [Errno 28] No space left on device",
        TRACEBACK + "RuntimeError: unable to write to file </torch_1_2_3>: No space left on device (28)",
        "n1:1:2 [0] NCCL WARN Error: failed to extend /dev/shm/nccl-a to 9 bytes\n" + TRACEBACK + "ncclSystemError: x",
    ],
    "hardware": [
        NODE_FAILURE,
        TRACEBACK + "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution",
        "Unable to determine the device handle for GPU0000:03:00.0: Unknown Error\n"
        + TRACEBACK
        + "RuntimeError: No CUDA GPUs are available",
        "HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang",
    ],
    None: [
        TRACEBACK + "AttributeError: module 'torch' has no attribute 'zeroes'",
        "slurmstepd: Exceeded step memory limit at some point.",
        "mca: libpsm.so: cannot open shared object file (ignored)",
        "CUDA 12.2 does not match the version torch was compiled with but since the APIs are compatible, accepting",
        "a.py:1: RuntimeWarning: no version:\nNo module named 'a.version'",
        "CUDA is not available, using the CPU",
        "No GPU found\n" + BUG,
        "No AMD GPU here\nDouble Bit ECC : 0\nUncorrectable ECC errors: 0\nCUDA OOMs: 0",
        "W0101 a.cc:1] The driver's CUDA version is 12.2 which is older than the PTX compiler\n" + TASK_FAILED,
        "PCIe Bus Error: severity=Corrected",
        "TF32 is on for Ampere cards or newer",
        "solver 3 has exceeded its time limit",
        "INFO graphs take 1 GiB per GPU. If you are running out of memory, turn them off\n" + TASK_FAILED,
        TRACEBACK + OOM + "retrying with batch size 8\nepoch 1 loss 0.5",
        TRACEBACK + OOM + TRAINING + BUG,
        "caught: CUDA out of memory\n" + BUG,
        "trial 2 failed: CUDA out of memory\n" + TRAINING,
        NODE_FAILURE + TRAINING,
        TIME_LIMIT + "resuming from last.pt\n" + TRAINING,
        PREEMPTED + "srun: error: n1: task 0: Killed",
        CANCELLED + TRACEBACK + "RuntimeError: DataLoader worker (pid 1) is killed by signal: Killed.",
        BUG + STALL + TIME_LIMIT,
        BUG + TRACEBACK + "DistNetworkError: The client socket has timed out after 60s",
        BUG + "srun: error: n1: task 0: Killed",
        TRAINING + STALL,
        NO_CUINIT + BUG,
        TRACEBACK + "RuntimeError: cuDNN error: CUDNN_STATUS_BAD_PARAM\nncclSystemError: System call failed",
        "MPI_ABORT was invoked on rank 0\nsrun: error: n1: tasks 1-3: Killed",
        TRACEBACK + "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED\n" + TASK_FAILED + "Killed",
        NO_CUINIT + TRACEBACK + "InvalidArgumentError: Graph execution error:\n\nIncompatible shapes",
        "/bin/bash: line 1: cd: /data/x: No such file or directory",
        TRACEBACK + "OutOfResources: out of resource: shared memory, Required: 9, Hardware limit: 8.",
        NO_CUINIT + TRAINING,
        "bash: module: command not found\n" + TRAINING,
        "bash: module: command not found\n" + BUG,
        "WARNING: apex is off: No module named 'apex'\n" + BUG,
        "Could not import flash_attn: No module named 'flash_attn'\n" + BUG,
        "CUDA is not available, using the CPU\ndone",
        "[W socket.cpp:4] The server socket has failed to bind to [::]:29500 (Address already in use).\n" + TRAINING,
        "n1:1:1 [0] NCCL INFO NET/Plugin : libnccl-net.so: cannot open shared object file\n" + BUG,
        "+ grep 'CUDA out of memory' old.log",
        'Traceback (most recent call last):\n  File "a.py", line 1\n    log("CUDA out of memory")\nNameError: log',
        TRACEBACK + "ImportError: cannot import name 'Net' from 'model' (/home/a/model.py)",
        TRACEBACK + "FileNotFoundError: [Errno 2] No such file or directory: '/data/bin/train.bin'",
        TRACEBACK + "RuntimeError: CUDA error: device-side assert triggered",
        "Error: an illegal memory access was encountered launching kernel kClearForces",
        "ERROR: Lost atoms: original 400 current 391 (thermo.cpp:1)",
        "FATAL ERROR: buildTileLists, maximum shared memory allocation exceeded. Too many atoms in a patch",
        "Memory access fault by GPU node-1 on address 0x1000. Reason: Page not present",
        "| GPU  Name | Volatile Uncorr. ECC |\n" + BUG,
    ],
}


@pytest.mark.parametrize(("cause", "text"), [(cause, text) for cause, texts in LAST_WORDS.items() for text in texts])
def test_cause(cause, text):
    assert read(text).cause == cause


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("this solver needs a newer NVIDIA driver", "driver-too-old"),
        ("these kernels were compiled for sm_70", "gpu-too-old-or-new"),
        ("GPU architecture mismatch", "gpu-too-old-or-new"),
        ("device memory is insufficient for this mesh", "gpu-out-of-memory"),
        ("the index needs 90 GB, and there is not enough RAM", "out-of-memory"),
        ("could not allocate a GPU buffer", "gpu-out-of-memory"),
        ("/dev/shm is too small", "shared-memory"),
        ("ran out of storage space", "disk-full"),
        ("we found 0 usable GPUs", "no-gpu-visible"),
        ("unable to detect any CUDA device", "no-gpu-visible"),
        ("PMIx initialization failed", "distributed-setup"),
        ("MASTER_ADDR is unreachable", "distributed-setup"),
        ("a shared library is missing", "environment"),
        ("this version is too early, please upgrade", "environment"),
        ("no GPU kernel for this operation", None),
        ("device memory access out of bounds", None),
        ("could not find gpu in the config", None),
        ("wrong shape in /runs/sm_80/a.pt", None),
        ("not enough values in the histogram", None),
    ],
)
def test_an_error_in_unknown_words_is_read_by_its_topic(error, cause):
    assert read(TRACEBACK + "RuntimeError: " + error).cause == cause


def test_a_topic_counts_only_in_the_error_that_killed_the_job():
    assert read("ERROR: a shared library is missing\n" + BUG).cause is None


@pytest.mark.parametrize(
    ("text", "ending", "trouble"),
    [
        ("", Ending("OUT_OF_MEMORY"), capacity.RAM_FULL),
        (BUG, Ending("OUT_OF_MEMORY"), capacity.RAM_FULL),
        (TRAINING, Ending("TIMEOUT"), slurm.TIMED_OUT),
        (TRACEBACK + OOM, Ending("TIMEOUT"), capacity.VRAM_FULL),
        ("", Ending("NODE_FAIL"), slurm.NODE_FAILED),
        ("Killed", Ending("CANCELLED by 1000"), slurm.CANCELLED),
        ("", Ending("FAILED", 127), software.MISSING_COMMAND),
        ("slurm_script: line 2: ./md: No such file or directory", Ending("FAILED", 127), software.MISSING_COMMAND),
        (BUG, Ending("FAILED", 127), UNKNOWN_ERROR),
        ("Could not import apex: No module named 'apex'", Ending("COMPLETED"), None),
        ("Could not import apex: No module named 'apex'", Ending("FAILED", 1), software.MISSING_PACKAGE),
        (TRAINING, Ending("FAILED", 1), NO_ERROR_SHOWN),
        (TRACEBACK + OOM + "done", Ending("COMPLETED"), capacity.VRAM_FULL),
        (BUG + "done", Ending("COMPLETED"), UNKNOWN_ERROR),
        ("caught: CUDA out of memory", Ending("COMPLETED"), None),
        (TIME_LIMIT, Ending("COMPLETED"), None),
        ("probe failed: invalid device ordinal\nINFO: starting", Ending("RUNNING"), None),
        (CANCELLED + TRACEBACK + "ModuleNotFoundError: No module named 'pandas'", None, software.MISSING_PACKAGE),
    ],
)
def test_what_slurm_says(text, ending, trouble):
    assert read(text, ending).trouble == trouble


@pytest.mark.parametrize("error", ["filelock.Timeout", "Exception: no data", "KeyError: 3", "Segmentation fault"])
def test_the_programs_own_error_is_the_evidence(error):
    assert read(TRACEBACK + error + "\n" + TASK_FAILED).evidence.text == error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Range checking error (possible bug):\nDevice ID 0 is none of the 0 detected device(s)", "no-gpu-visible"),
        ("RuntimeError: Failed to import a.b because of the following error:\nRequires x version >=2.7", "environment"),
        ("Error in library(keras) : there is no package called 'keras'\nExecution halted", "environment"),
        ("step 3 loss 2.1\nOut of memory allocating 4096 bytes of device memory", "gpu-out-of-memory"),
        ("RuntimeError: write(): fd 9 failed with Input/output error", "disk-full"),
        ("a.TerminatedWorkerError: perhaps a segmentation fault\n\nThe exit codes are {SIGKILL(-9)}", "out-of-memory"),
        ("MathLib error: memory allocation still failed after 10 retries", "out-of-memory"),
        (CANCELLED + OOM_KILL, "out-of-memory"),
        (
            '    f"You asked for {n}, but your machine only has {m}"\nValueError: your machine only has: []',
            "no-gpu-visible",
        ),
        ("WARNING: not enough GPU memory for the fast path", None),
        ("ValueError: Failed to write summary: tag must be str", None),
    ],
)
def test_errors_that_are_wrapped_or_not_called_errors(text, cause):
    assert read(text).cause == cause


NO_CONDA = "CondaError: Run 'conda init' before 'conda activate'\n"
SLOW_PATH = (
    "ERROR [a.py:5] FA2 is only supported on devices with compute capability >= 8\nINFO [b.py:1] Using XFormers\n"
)


@pytest.mark.parametrize("survived", [NO_CONDA, SLOW_PATH, "wandb: ERROR Error while calling W&B API\n"])
@pytest.mark.parametrize(
    ("end", "cause"), [(BUG, None), (TRACEBACK + OOM, "gpu-out-of-memory"), (TIME_LIMIT, "time-limit")]
)
def test_an_error_that_the_job_survived_is_not_its_cause(survived, end, cause):
    assert read(survived + end).cause == cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TRACEBACK + "RuntimeError: worker (pid 4) is killed by signal: Terminated.\n" + TIME_LIMIT, "time-limit"),
        (TRACEBACK + OOM + "[I] Trial 4 finished with value: 0.9", None),
        (TRACEBACK.replace("main()", "grow(gpus[0])") + "IndexError: list index out of range", "no-gpu-visible"),
        ("ValueError: fp16 mixed precision requires a GPU (not 'cpu').", "no-gpu-visible"),
        ("ImportError: Numba needs NumPy 1.26 or less", "environment"),
        ("ImportError: attempted relative import with no known parent package", None),
        ("ValueError: DeepSpeed is not installed", "environment"),
        ("ERROR: No matching distribution found for torch==2.1.0", "environment"),
        ("Fatal error:\nCannot have 2 separate PME ranks with only 2 PP ranks", "distributed-setup"),
        ("ImportError: a.so: undefined symbol: cuTensorMapEncodeTiled", "driver-too-old"),
    ],
)
def test_more_ways_to_end(text, cause):
    assert read(text).cause == cause


NO_PLUGIN = "ERROR:jax._src.xla_bridge:4: Jax plugin configuration error: Exception when calling initialize()\n"
NO_BACKEND = TRACEBACK + "RuntimeError: Unknown backend: 'gpu' requested\n"
TOO_NEW = "A GPU with CUDA capability sm_120 is not compatible with the current PyTorch installation.\n"


def raised_by(source, error):
    return TRACEBACK.replace("main()", source) + error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NO_PLUGIN + TRACEBACK + "RuntimeError: cuInit(0) failed: CUDA_ERROR_NO_DEVICE\n" + BUG, None),
        (
            NO_PLUGIN + TRACEBACK + "RuntimeError: cuInit(0): CUDA_ERROR_INSUFFICIENT_DRIVER\n" + NO_BACKEND,
            "driver-too-old",
        ),
        ("[E socket.cpp:5] The server socket has failed to listen on any local network address.\n" + BUG, None),
        (TRACEBACK + "RuntimeError: The server socket has failed to listen", "distributed-setup"),
        (OOM + "reducing the batch to 16\nBLEU = 31.2", None),
        (OOM + "reducing the batch to 16\n" + TASK_FAILED, "gpu-out-of-memory"),
        (TRACEBACK + OOM + "skipping the evaluation", "gpu-out-of-memory"),
        (
            TOO_NEW + "shards: 100%|#| 4/4\n" + TRACEBACK + "RuntimeError: CUBLAS_STATUS_NOT_SUPPORTED",
            "gpu-too-old-or-new",
        ),
        (TOO_NEW + TRAINING + TRACEBACK + "RuntimeError: CUBLAS_STATUS_NOT_SUPPORTED", None),
        ("No GPU/TPU found, falling back to CPU.\n" + TRACEBACK + "AssertionError: expected a GPU", "no-gpu-visible"),
        (raised_by("assert torch.cuda.is_available()", "AssertionError"), "no-gpu-visible"),
        (raised_by("rank % torch.cuda.device_count()", "ZeroDivisionError: modulo by zero"), "no-gpu-visible"),
        (raised_by("total / len(batches)", "ZeroDivisionError: division by zero"), None),
        (
            raised_by("raise child_exception_type(errno_num)", "FileNotFoundError: No such file: 'ffmpeg'"),
            "environment",
        ),
        ("00:28:50 [I] Unable to initialize backend 'cuda': module 'x' has no attribute 'y'", None),
        ("E a.cc:6] failed to allocate 3G from device: HIP_ERROR_OutOfMemory\naccuracy: 0.9", None),
        ("Prompt: what does CUDA out of memory mean?", None),
        (TRAINING + "State: TIMEOUT (exit code 0)", "time-limit"),
    ],
)
def test_what_stands_around_an_error_settles_its_meaning(text, cause):
    assert read(text).cause == cause


AS_MODULE = TRACEBACK.replace("  File", '  File "<frozen runpy>", line 198, in _run_module_as_main\n  File')
AS_COMMAND = TRACEBACK.replace("run.py", "<string>")
UNDER_HYDRA = "Error executing job with overrides: []\n" + TRACEBACK
MANY_STEPS = "".join(f"epoch {step // 50}\nstep {step % 50} loss 0.{step}\n" for step in range(300))


@pytest.mark.parametrize("traceback", [AS_MODULE, AS_COMMAND, UNDER_HYDRA])
@pytest.mark.parametrize("buffered", [TRAINING, MANY_STEPS, "skipping 3 files\n" + TRAINING + "done"])
@pytest.mark.parametrize("ending", [None, Ending("COMPLETED"), Ending("FAILED", 1)])
def test_output_out_of_a_dead_programs_buffer_is_no_recovery(traceback, buffered, ending):
    assert read(traceback + OOM + buffered, ending).cause == "gpu-out-of-memory"
    assert read(traceback + "KeyError: 3\n" + buffered, ending).evidence.text == "KeyError: 3"


@pytest.mark.parametrize(
    "text",
    [
        TRACEBACK + OOM + TRAINING,  # the program caught it, and printed it
        AS_MODULE + OOM + TRAINING + TRAINING,
        TRAINING + AS_MODULE + OOM + TRAINING,
        AS_MODULE + OOM + "retrying with batch size 8\n" + TRAINING,
        AS_MODULE + OOM + "resuming from last.pt\n" + TRAINING,
        AS_MODULE + OOM + TRAINING + "Training complete",
        AS_MODULE + OOM + "".join(f"step {step} loss 0.5\n" for step in range(9000)),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("ending", [None, Ending("COMPLETED")])
def test_a_new_run_after_a_crash_is_a_recovery(text, ending):
    assert read(text, ending) == Diagnosis()


def test_slurm_settles_whether_a_run_followed_the_crash():
    assert (
        read(AS_MODULE + OOM + "resuming from last.pt\n" + TRAINING, Ending("FAILED", 1)).trouble == capacity.VRAM_FULL
    )
    assert read(AS_MODULE + OOM + TRAINING + TIME_LIMIT).cause == "time-limit"


@pytest.mark.parametrize(
    ("reason", "cause", "line"),
    [
        ("nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.8", "driver-too-old", 2),
        ("tar: a.so: Cannot write: No space left on device", "disk-full", 2),
        ("enroot-mount: failed to mount", "environment", 1),
    ],
)
def test_a_container_fails_for_the_reason_below(reason, cause, line):
    said = ("container start failed with error code: 1", f"    {reason}", "couldn't start container")
    found = read("\n".join(f"slurmstepd: error: pyxis: {words}" for words in said))
    assert (found.cause, found.evidence.number) == (cause, line)


@pytest.mark.parametrize(
    "setup",
    [
        "EnvironmentNameNotFound: Could not find conda environment: ml\nList them with `conda info --envs`.\n",
        'Lmod has detected the following error: The following module(s) are unknown: "python/3"\n',
        "slurm_script: line 3: venv/bin/activate: No such file or directory\nINFO: starting\n",
    ],
)
def test_a_failed_setup_leaves_the_wrong_python(setup):
    found = read(setup + '\n  File "a.py", line 1\n    print(f"{e}")\n               ^\nSyntaxError: invalid syntax')
    assert (found.cause, found.evidence.number) == ("environment", 1)


def test_a_failed_job_whose_log_shows_no_error_keeps_its_last_line():
    diagnosis = read(TRAINING + "the config has no data set\n\n", Ending("FAILED", 1))
    assert (diagnosis.evidence, diagnosis.last_line) == (None, (5, "the config has no data set"))


@pytest.mark.parametrize(
    ("text", "trouble"),
    [
        (TASK_FAILED + "gputui: USR1 killed the program, so the job is not requeued.", slurm.KILLED_BY_USR1),
        (TRAINING + "gputui: the job has had its last run (--runs 10). Submit it again to go on.", slurm.NO_RUNS_LEFT),
        ("gputui: the notebook is stopped, since a Jupyter config\nsh: line 9: 71 Killed jupyter", slurm.OPEN_NOTEBOOK),
        (TRACEBACK + OOM + "gputui: run 2 of at most 10\n" + BUG, UNKNOWN_ERROR),
    ],
)
@pytest.mark.parametrize("ending", [None, Ending("FAILED", 1)])
def test_what_a_generated_script_says(text, trouble, ending):
    assert read(text, ending).trouble == trouble


def test_a_metric_is_no_error():
    assert read("Test Error: 0.31\nval error 0.2") == Diagnosis()


def test_the_first_cause_outlasts_a_thousand_ranks():
    assert read(TRAINING * 5000 + TRACEBACK + OOM + (STALL + BUG + TASK_FAILED) * 1000).evidence.number == 20004


def test_a_warning_in_the_head_explains_an_error_in_the_tail():
    head = [(1, "a.py:1: UserWarning: The NVIDIA driver on your system is too old")]
    assert diagnose([*head, (10**9, "RuntimeError: No CUDA GPUs are available")]).cause == "driver-too-old"


def test_evidence_from_a_huge_line_is_short_and_holds_the_error():
    assert "CUDA out of memory" in read("x" * 10**6 + " " + OOM).evidence.text[:1000]


PIECES = [*(TRACEBACK + OOM + BUG + TIME_LIMIT + STALL).split(), "\n", "\r", "\x1b", "\x1b[31m", "\0", "\udc80", "İ"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(PIECES)))
def test_evidence_is_always_printable(pieces):
    assert read(" ".join(pieces) + " " + OOM + "Segmentation fault \x07\x1b").evidence.text.isprintable()


TROUBLES = {row.trouble for row in (*SIGNATURES, *TOPICS)} - {None}


def test_advice_needs_no_details():
    assert not [trouble for trouble in TROUBLES if "None" in Diagnosis(trouble).advice]


def test_every_cause_can_be_recognised():
    assert {trouble.cause for trouble in TROUBLES} == {*DeathCause, None}


def test_every_signature_and_topic_is_tried():
    subjects = (access, capacity, hardware, slurm, software)
    tables = [table for subject in subjects for table in vars(subject).values() if type(table) is tuple]
    rows = {row for table in tables for row in table if isinstance(row, Signature | Topic)}
    assert rows <= {*SIGNATURES, *TOPICS}


def test_phrases_are_in_lower_case():
    assert not [signature for signature in SIGNATURES if signature.phrases != signature.phrases.lower()]


def test_advice_uses_the_details():
    assert "--exclude=hop02" in read_file("24.log").advice


@pytest.mark.parametrize(
    ("trouble", "headline", "cure"),
    [
        (None, "", None),
        (NO_ERROR_SHOWN, "cause unknown", None),
        (slurm.PREEMPTED, "preempted", None),
        (software.NOT_EXECUTABLE, "a program is not executable", None),
        (capacity.RAM_FULL, "out of system RAM", Cure.MORE_RAM),
        (capacity.SHARED_MEMORY_FULL, "out of shared memory", Cure.MORE_RAM),
        (capacity.VRAM_FULL, "out of GPU memory", Cure.LARGER_CARD),
        (capacity.VRAM_IN_USE, "out of GPU memory", Cure.UNSHARED_CARD),
        (slurm.TIMED_OUT, "out of time", Cure.MORE_TIME),
        (slurm.NODE_FAILED, "a hardware fault", Cure.OTHER_NODE),
        (hardware.BAD_GPU, "a hardware fault", Cure.OTHER_NODE),
        (hardware.GPU_BUSY, "a hardware fault", Cure.OTHER_NODE),
        (hardware.STORAGE_FAULT, "a hardware fault", None),
        (hardware.DRIVER_MISMATCH, "the driver is too old", Cure.OTHER_NODE),
        (hardware.NO_GPU, "no GPU was visible", Cure.A_GPU),
        (hardware.CARD_TOO_OLD, "the card is too old or too new", Cure.NEWER_CARD),
        (hardware.NO_BFLOAT16, "the card is too old or too new", Cure.BFLOAT16_CARD),
        (hardware.NOT_BUILT_FOR_CARD, "the card is too old or too new", Cure.SUPPORTED_CARD),
    ],
)
def test_a_trouble_has_its_causes_headline_and_cure_unless_it_has_its_own(trouble, headline, cure):
    assert (Diagnosis(trouble).headline, Diagnosis(trouble).cure) == (headline, cure)

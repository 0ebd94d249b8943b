"""Hardware that is broken, a driver or card that does not suit the program, and a GPU that the program cannot see."""

from gputui.jobs.logs.details import Details
from gputui.jobs.logs.diagnosis import Cure, DeathCause, Role, Signature, Topic, Trouble
from gputui.jobs.logs.troubles import software


def try_elsewhere(details: Details) -> str:
    where = f"with --exclude={details.node}" if details.node else "on another node (--exclude=NODE)"
    return f"Submit it again {where}, and tell the cluster's support."


BAD_GPU = Trouble(
    DeathCause.HARDWARE,
    lambda details: f"A GPU or its driver failed, which is not your fault. {try_elsewhere(details)}",
    cure=Cure.OTHER_NODE,
)
GPU_BUSY = Trouble(
    DeathCause.HARDWARE,
    lambda details: f"The GPU refused the program: another process holds it, or it is faulty. {try_elsewhere(details)}",
    cure=Cure.OTHER_NODE,
)
NETWORK_FAULT = Trouble(
    DeathCause.HARDWARE,
    "The network between the nodes failed. Submit it again, and tell support if it recurs.",
)
STORAGE_FAULT = Trouble(
    DeathCause.HARDWARE,
    "The file system failed. Submit it again, and tell support if it recurs.",
)

# fmt: off
FAULT_SIGNATURES = (
    Signature(BAD_GPU, Role.FAULT, """
        error_ecc_uncorrectable | eccuncorrectable | uncorrectable ecc error encountered | hiperroreccnotcorrectable
        uncorrectable nvlink | nvlink_uncorrectable | nvlinkuncorrectable | over nvlink or a hardware error
        fallen off the bus | gpu is lost | gpu_is_lost | unable to determine the device handle for gpu
        gpu requires reset | hardware stack error | hw exception by gpu | cuda driver error 214 | xid*: 48, | xid*: 64,
        xid*: 74, | xid*: 79, | xid*: 94, | xid*: 95, | xid*: 119, | xid*: 120, | reason :gpu hang
        reason: uncorrectable ecc | uncorrectable hardware error | double bit ecc error
        ras*uncorrectable error detected | detected critical xid | contained ecc error | xid*: 62, | xid*: 63,
        xid*: 140, | xid*: 149, | xid*: 154, | amdgpu: gpu reset | uncorrectable ecc error detected | ram ecc failure
    """),
    Signature(BAD_GPU, Role.FAULT, """
        system not yet initialized | system_not_ready | systemnotready | cuda unknown error
        cuda driver error 802 | cuda driver error 999
    """),
    Signature(BAD_GPU, Role.WARNING, "cuinit*cuda_error_unknown | inforom is corrupted"),
    Signature(GPU_BUSY, Role.SYMPTOM, """
        busy or unavailable | cudaerrordevicesunavailable | cuda_error_device_unavailable
    """),
    Signature(BAD_GPU, Role.SYMPTOM, """
        cudagetdevicecount*unknown error | error initializing cuda: cuda_error_unknown
    """),
    Signature(NETWORK_FAULT, Role.SYMPTOM, """
        got completion *vendor err | got completion with error | async*event*port error | async fatal event
        ibv_wc_retry_exc_err | transport retry count exceeded
    """),
    Signature(None, Role.AFTERMATH, """
        ucx*input/output error | ucp_*input/output error | ibv_*input/output error | ofi*input/output error$
        fi_*failed*input/output error | nccl*input/output error | mpi*failed*input/output error
        ucx*permission denied
    """),
    Signature(STORAGE_FAULT, Role.SYMPTOM, """
        [errno 5] input/output error | /*: input/output error$ | ': input/output error$ | ’: input/output error$
        read*: input/output error$ | writ*: input/output error$ | cannot send after transport endpoint shutdown
        [errno 107] transport endpoint is not connected: '
    """),
)
# fmt: on


def _advise_older_cuda(details: Details) -> str:
    cuda = f"CUDA {details.driver_cuda} or older" if details.driver_cuda else "the CUDA version that nvidia-smi shows"
    return f"The node's driver is too old for this program. Install a build for {cuda}, or use nodes with a newer one."


def _card(details: Details) -> str:
    return f"this card (compute capability {details.card_capability})" if details.card_capability else "this card"


def _advise_other_build(details: Details) -> str:
    other = "another kind of card"
    if details.lowest_capability and details.highest_capability:
        other = f"a card from {details.lowest_capability} to {details.highest_capability}"
    return f"The program was not built for {_card(details)}. Install a build that supports it, or ask for {other}."


def _advise_newer_card(details: Details) -> str:
    card = f"one of capability {details.lowest_capability} or more" if details.lowest_capability else "a newer one"
    return f"The program uses a feature that {_card(details)} lacks. Ask for {card}, or turn that feature off."


DRIVER_MISMATCH = Trouble(
    DeathCause.DRIVER_TOO_OLD,
    lambda details: f"The node's driver does not match its CUDA libraries. {try_elsewhere(details)}",
    cure=Cure.OTHER_NODE,
)
DRIVER_TOO_OLD = Trouble(
    DeathCause.DRIVER_TOO_OLD,
    _advise_older_cuda,
)
NOT_BUILT_FOR_CARD = Trouble(
    DeathCause.GPU_TOO_OLD_OR_NEW,
    _advise_other_build,
    cure=Cure.SUPPORTED_CARD,
)
NO_BFLOAT16 = Trouble(
    DeathCause.GPU_TOO_OLD_OR_NEW,
    lambda details: (
        f"There is no bfloat16 on {_card(details)}. Use float16 (in vLLM, --dtype=half), or ask for an A100 or newer."
    ),
    cure=Cure.BFLOAT16_CARD,
)
CARD_TOO_OLD = Trouble(
    DeathCause.GPU_TOO_OLD_OR_NEW,
    _advise_newer_card,
)

# fmt: off
MISMATCH_SIGNATURES = (
    # The driver
    Signature(DRIVER_MISMATCH, Role.FAULT, """
        driver/library version mismatch | unsupported display driver | system_driver_mismatch | systemdrivermismatch
        cuda driver error 803
    """),
    Signature(DRIVER_MISMATCH, Role.WARNING, "kernel version * does not match dso version"),
    Signature(DRIVER_TOO_OLD, Role.FAULT, """
        driver on your system is too old | driver version is insufficient | insufficient_driver | insufficientdriver
        unsupported_ptx_version | unsupportedptxversion | ptx was compiled with an unsupported toolchain
        forward compatibility was attempted | compat_not_supported_on_device | requires a newer driver
        callrequiresnewerdriver | not supported in the installed cuda driver | unsatisfied condition: cuda>=
        cuda driver error 35 in | cuda driver error 222 | cuda driver error 804 | driver is too old
        triton error*device kernel image is invalid | unsupported .version *current version is
        requires nvidia driver release | built for nvidia driver release | ^insufficient*driver version
        driver*is older than the ptx | not implemented for cuda below version
        undefined symbol: cutensormapencode | undefined symbol: culaunchkernelex | undefined symbol: cugetprocaddress
    """),

    # The card and the build
    Signature(NOT_BUILT_FOR_CARD, Role.WARNING, """
        is not compatible with the current pytorch | which is of cuda capability | no longer supports this gpu
        binary does not include support for the cuda architecture | not built with cuda kernel binaries compatible
        ignoring visible gpu device | which is of compute capability | status: incompatible | stat: incompatible
        not in set of targeted devices | 'cumoduleloaddata*cuda_error_invalid_ptx
    """),
    Signature(NO_BFLOAT16, Role.FAULT, """
        bfloat16 is only supported on | does not support bfloat16 | doesn't support bf16 | does not support bf16
        bf16*requires .target | bf16*requires ampere | bfloat16 is not supported on | bf16 is not supported on
        bf16 is only supported on
    """),
    Signature(CARD_TOO_OLD, Role.FAULT, """
        only supports ampere | requires ampere | only supported on*ampere | only supports hopper | requires .target sm_
        not supported for the current gpu | min capability: | minimum capability: | not supported in this architecture
        not supported on cuda arch | only supported on*compute capability | requires*compute capability
        compute capability*or higher | compute capability*is required | compute capability*is not supported
        cuda capability*is not supported | compute capability*too old | requires device with capability
        too old to be supported by the triton | triton only supports devices of | requires sm80 | requires sm90
        is_sm80*false | is_sm90*false | cublas error 15 | cublas_status_arch_mismatch
        cudnn_status_arch_mismatch
        cudnn_status_not_supported_arch_mismatch | double precision is not supported on this accelerator
        cutlass*no kernel found to launch | on a unsupported architecture | on an unsupported architecture
        is not of compute capability | your gpu has capability*too old | not supported on your gpu
        not supported on this gpu | cutlass*arch unsupported
        unsupported algorithm on the current device | not compatible with devices with sm
        for devices with gpu compute capability | expected dprops->major
    """),
    Signature(NOT_BUILT_FOR_CARD, Role.FAULT, """
        no kernel image is available | no_binary_for_gpu | nobinaryforgpu | nokernelimagefordevice
        invalid device function | invaliddevicefunction | invalid device symbol | device kernel image is invalid
        invalid value for --gpu-architecture | is not defined for option 'gpu- | unsupported gpu architecture
        unknown cuda arch | likely mismatch of architecture | running kernels compiled for compute capability*not supp
        gpu library not compiled for this accelerator | cuda driver error 209 | cannot read *tensilelibrary
        hsa_status_error_invalid_isa | unsupported amdgpu version | ptxas does not support cc | ptxas too old
        cannot be compiled for architecture 'sm_ | unsupported conversion from bf16
        unable to find code object for all current devices | is not a recognized processor for this target
        rebuild this file with -gpu= | no supported cuda architectures found
        ptx version*does not support target | hiperrorinvalidimage
    """),
    Signature(DRIVER_TOO_OLD, Role.SYMPTOM, "cuda_error_invalid_ptx | ptx jit compilation failed"),
)
# fmt: on

MISMATCH_TOPICS = (
    Topic(
        DRIVER_TOO_OLD,
        r"(?:nvidia|cuda|gpu|graphics) driver",
        r"insufficient|outdated|too old|older than|newer|upgrade|at least|minimum",
    ),
    Topic(
        NOT_BUILT_FOR_CARD,
        r"(?:compute|cuda|\d\.\d) capability|capability \d+\.\d|(?:gpu|cuda) arch\w*|device code"
        r"|sm_?\d{2,3}a?|gfx\d\w+|ampere|hopper",
        r"wrong|mismatch|incompatible|unsupported|not (?:\w+ )?(?:support|compil|compatib)\w*|only|requires?"
        r"|compiled for|no device code",
    ),
)

NO_GPU = Trouble(
    DeathCause.NO_GPU_VISIBLE,
    "The program saw no GPU. "
    "Ask for one with --gres=gpu:1, leave CUDA_VISIBLE_DEVICES as Slurm sets it, and give a container --nv.",
)
NO_GPU_IN_CONTAINER = Trouble(
    DeathCause.NO_GPU_VISIBLE,
    "The container saw no GPU. Ask for one with --gres=gpu:1, and start the container with --nv (--rocm for AMD).",
)
RAN_ON_CPU = Trouble(
    DeathCause.NO_GPU_VISIBLE,
    "The model ran on the CPU although a GPU was found, so more time is no cure. "
    "Use a GPU build, and on NVIDIA cards unset ROCR_VISIBLE_DEVICES in the script.",
)

# fmt: off
FOUND_GPU = Signature(None, Role.NOTE, "inference compute*library=cuda | inference compute*library=rocm")
USED_GPU = Signature(None, Role.NOTE, """
    loaded cuda backend | loaded rocm backend | ggml_cuda_init: found | cuda0 model buffer | rocm0 model buffer
    vulkan0 model buffer | model weights*device=cuda | model weights*device=rocm
""")
USED_CPU = Signature(RAN_ON_CPU, Role.NOTE, "cpu_mapped model buffer | cpu model buffer | model weights*device=cpu")

NO_GPU_SIGNATURES = (
    # These only look like a missing GPU: a rank looked for one beyond the last, or the build is at fault.
    Signature(software.MORE_WORKERS_THAN_GPUS, Role.FAULT, "initialize backend*invalid device ordinal"),
    Signature(software.CPU_BUILD, Role.FAULT, """
        not compiled with cuda | not linked with support for cuda | no registered platform called
        was built without gpu support | compiled without gpu support | not been compiled using a gpu-enabled
        gpu support*disabled*cannot | without gpu package installed | without kokkos package installed
        package which is not enabled in this lammps | doesn't have nccl built in | not compiled with gpu support
        cuda-enabled jaxlib is not installed | backend 'cuda' is not in the list of known backends
        been built without gpu support | built without compatible gpu fft | compiled without thread-mpi
        doesn't have mpi built in | has no attribute '_cuda_setdevice'
    """),
    Signature(software.VERSION_CLASH, Role.FAULT, """
        initialize backend 'cuda'*has no attribute | cannot allocate memory in static tls block
    """),
    Signature(software.MISSING_GPU_LIBRARIES, Role.WARNING, """
        cannot dlopen some gpu libraries | unable to load cu*is it installed | outdated cu*installation found
    """),

    Signature(NO_GPU_IN_CONTAINER, Role.FAULT, """
        nvidia driver was not detected | could not find any nv files | could not find any nv libraries
    """),
    Signature(NO_GPU, Role.WARNING, """
        failed call to cuinit | no gpu/tpu found | kernel driver does not appear to be running | can't initialize nvml
        nvidia-smi: command not found | nvidia-smi: not found | gpu available: false | cuda available: false
        no platform detected | could not find cuda drivers
    """),
    Signature(NO_GPU, Role.FAILED_COMMAND, """
        no devices were found | no devices found. | couldn't communicate with the nvidia driver
        failed to initialize nvml | unable to open /dev/kfd | rock module is not loaded
    """),
    Signature(NO_GPU, Role.FAULT, """
        no cuda gpus are available | no hip gpus are available | found no nvidia driver | no cuda-capable device
        no rocm-capable device | cuda_error_no_device | cudaerrornodevice | hiperrornodevice | hip_error_nodevice
        no gpu is detected | no gpu was detected | no gpus were detected | no compatible gpu | no visible gpu devices
        error: no gpu found | error: no gpu device | error: no gpus | error: no gpu$
        no supported gpu backend found | no compatible cuda device | no compatible opencl
        no compatible hip device | no opencl platform | torch.cuda.is_available() is false
        no platforms that are instances of gpu | unknown backend cuda | unknown backend: 'gpu'
        unable to initialize backend 'cuda' | unable to initialize backend 'gpu' | failed to infer device type
        device string must not be empty | libcuda.so*cannot open shared object | libcuda.so cannot found
        libnvidia-ml.so*cannot open | nvml shared library not found | driver not loaded | cuda driver is a stub library
        cuda driver library cannot be found | cuda driver error 100 | cuda driver error 34 in
        invalid opencl platform id | clgetplatformids (-1001) | could not find/initialize a specified accelerator
        unable to initialize accelerator for use | your machine only has: [] | accelerator*can not run on your system
        no gpus are requested | assigned to /device:gpu:0 but available devices
        could not satisfy*device specification*gpu:0*no devices | cannot run*on a gpu because*none
        cuda driver initialization failed | 0 active drivers | invalid cuda 'device= | gpu ids*0 compatible gpus
        cuda device 0 but torch.cuda.device_count() is 0 | is not for a compatible gpu
        the requested cuda device could not be loaded | the requested hip device could not be loaded
        call to cuinit returned error 100 | no accelerator device found | all cuda devices are in prohibited mode
        not enough gpu hardware devices | device:gpu:0 unknown device | cudnnrnn*registered devices: [cpu]
        cudnnrnn*registered devices: [cpu, xla_cpu] | valid range is [0, -1]
    """),
    # A program may say these, and go on without one.
    Signature(NO_GPU, Role.FAILED_COMMAND, """
        no gpus found | no gpu found | no gpu detected | no gpus detected | no gpu available | no gpus available
        no gpu is available | no gpus are available | no gpu device | gpu device not found | no cuda device
        cuda is not available | cuda not available | cuda unavailable | gpu is not available | gpu not available
    """),
    Signature(NO_GPU, Role.SYMPTOM, "cudagetdevicecount failed | error in gpu_get_device_count"),
)
# fmt: on

_GPU = r"(?:(?:gpu(?:/\w+)?|cuda|hip|rocm|nvidia)(?:.capable|.enabled)? devices?|gpus?)"
NO_GPU_TOPICS = (
    Topic(
        NO_GPU,
        _GPU,
        rf"(?:no|(?:are|found|have) 0) (?:(?:visible|usable|available|suitable|supported|nvidia|amd) )*{_GPU}"
        rf"(?! (?!found|detected|available|visible|present|is|are|was|were|on|in)\w)"
        rf"|(?:not|cannot|unable to|failed to) (?:find|detect) (?:an? |any )?(?:\w+ )?{_GPU}(?! \w)"
        rf"|{_GPU} (?:is |was )?not (?:found|detected)",
    ),
    Topic(NO_GPU, r"(?:gpus?|physical_devices)(?=\W{0,2}\[0\])", r"indexerror"),
    Topic(NO_GPU, r"^assert (?:torch\.)?cuda\.is_available", r"assertionerror"),
    Topic(NO_GPU, r"device_count|n(?:um)?_?gpus", r"zerodivisionerror"),
    Topic(NO_GPU, r"devices?|gpus?", r"(?:the|only) 0 (?:detected|available|visible)"),
    Topic(
        NO_GPU,
        rf"{_GPU}|cuda|accelerator|rocblas",
        r"none (?:is|are|was|were) (?:available|found|detected)|no (?:gpu resources|devices) (?:available|found)"
        r"|can only be used on cuda|not available on cpu|only (?:supported|available) on (?:cuda )?gpus?(?! with)"
        r"|(?:requires|needs) (?:an? |at least one )?(?:cuda|(?:nvidia |cuda )?gpu)(?= to | \(not| but|\W*$)"
        r"|(?:gpu|cuda|cuda device) is required",
    ),
)

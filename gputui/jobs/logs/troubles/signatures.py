"""All signatures and topics in the order in which they are tried, and the signatures that belong to no subject."""

import re

from gputui.jobs.logs.diagnosis import Role, Signature
from gputui.jobs.logs.troubles import access, capacity, hardware, slurm, software

# fmt: off
_HARMLESS = (
    Signature(None, Role.HARMLESS, """
        unable to register cu* factory | unable to register * factory: attempting | could not find tensorrt
        this is not a failure | nccl info | unable to initialize backend 'tpu | libtpu.so | libnvinfer
        destroy_process_group() was not called | failed to load image python extension
        error initializing an openfabrics device | no version information available | error_file:
        to enable traceback see | cuda kernel errors might be asynchronously | resource_tracker: | couldn't chdir to
        unable to create tmpdir | setting tmpdir to | error: pip's dependency resolver | errno: 97 | tput: no value
        oom_score | unable to unlink domain socket | not a git repository | detected dubious ownership
        cannot find -laio | cannot find -lcufile | (ignored)$ | since the apis are compatible | cuda ooms:
        older than the ptx | onoutofmemoryerror | if you are running out of memory
        wandb: error | history saving thread | http error * thrown while requesting | using the latest cached version
        google authentication bearer token failed | could not cache non-existence | ignored error while writing
        ^find: *permission denied | ^du: | ^df: | rm: cannot remove
    """),
)

_OF_UNKNOWN_CAUSE = (
    Signature(None, Role.AFTERMATH, """
        terminatedworkererror | brokenprocesspool | workercrashederror | killed by signal: terminated
    """),
    Signature(None, Role.PROGRAM_ERROR, """
        segmentation fault | sigsegv | floating point exception | assertion `*failed | illegal memory access
        cuda_error_illegal_address | device-side assert triggered | unspecified launch failure
        memory access fault by gpu
    """),
    Signature(None, Role.AFTERMATH, """
        childfailederror | processraisedexception | processexitedexception | failed (exitcode: | closing signal sig
        signalexception | death signal | srun: error: *: task | srun: terminating | srun: job step aborted
        force terminated | terminate called | nccl error | ncclremoteerror | ncclunhandledcudaerror | nccl warn
        nccl communicator was aborted | taking the entire process down | watchdog thread terminated
        connection reset by peer | connection closed by | broken pipe | brokenpipeerror | distnetworkerror
        rendezvousclosederror | calledprocesserror | exited unexpectedly | engine process failed to start
        engine core initialization failed | enginedeaderror | enginecore failed to start | workerproc*failed
        mpi_abort | exited with non-zero status | returned*a non-zero exit code | exited on signal
        exits with return code | bad termination of | aborted*(core dumped) | exception raised from
        traceback (most recent call last) | mpi_errors_are_fatal | called cmiabort | charm++ fatal error
        jax distributed service detected fatal | error: mpi/pmix | _queue.empty | died with <signals.
        execution halted | could not read from remote repository | ^state: failed
        stepd terminated on | failed (non-zero exit code or other
    """),
    Signature(None, Role.PROGRAM_ERROR, """
        fatal error | forrtl: severe
        error (bug): | error (possible bug): | feature not implemented: | ^assertion failed:$
        inconsistency in user input: | error in user input: | file input/output error: | syntax error near
        unbound variable | can't open file | panicked at | keyboardinterrupt | stopiteration
        calculation halted | stop pmemd terminated abnormally | error on proc | what(): | error: *.cpp:*)$
    """),
)
# fmt: on

# A line with one of these words may be an error, if it also has the form of one.
ANY_ERROR = Signature(None, Role.PROGRAM_ERROR, "error | exception | fatal | no such file | permission denied")

# The first that fits a line wins, so the particular comes before the general.
SIGNATURES = (
    *_HARMLESS,
    access.WANDB_BEGAN,
    access.DOWNLOAD_BEGAN,
    hardware.FOUND_GPU,
    hardware.USED_GPU,
    hardware.USED_CPU,
    *slurm.SCRIPT_SIGNATURES,
    *slurm.SIGNATURES,
    *capacity.SHARED_MEMORY_SIGNATURES,  # its messages speak of space and of memory
    *capacity.FULL_DISK_SIGNATURES,  # before memory: TensorFlow calls both an exhausted resource
    *hardware.FAULT_SIGNATURES,
    *hardware.MISMATCH_SIGNATURES,
    *hardware.NO_GPU_SIGNATURES,
    *capacity.MEMORY_SIGNATURES,
    *software.DISTRIBUTED_SIGNATURES,
    *software.ENVIRONMENT_SIGNATURES,
    *access.REFUSAL_SIGNATURES,
    *access.OFFLINE_SIGNATURES,
    access.FAILED_REQUEST,
    *access.FILE_SIGNATURES,
    *software.PROGRAM_SIGNATURES,
    *_OF_UNKNOWN_CAUSE,
    ANY_ERROR,
)
TOPICS = (
    *hardware.MISMATCH_TOPICS,
    *capacity.MEMORY_TOPICS,
    *capacity.SHARED_MEMORY_TOPICS,
    *capacity.FULL_DISK_TOPICS,
    *hardware.NO_GPU_TOPICS,
    *software.DISTRIBUTED_TOPICS,
    *access.INTERNET_TOPICS,
    *access.FILE_TOPICS,
    *software.PROGRAM_TOPICS,
)
_PATH = re.compile(r"(?<!\S)(?!/dev/shm\b)\S*/\S+/\S+")


def topic_of(error: str) -> Signature | None:
    """Recognises an error by the first topic whose subject and complaint it names. Paths in it do not count."""
    words = _PATH.sub("", error.lower()).strip().lstrip("=>*[(!- ")  # a subject may count from the first word
    for topic in TOPICS:
        if all(re.search(rf"\b(?:{pattern})\b", words) for pattern in (topic.subject, topic.complaint)):
            return Signature(topic.trouble, Role.FAULT)
    return None

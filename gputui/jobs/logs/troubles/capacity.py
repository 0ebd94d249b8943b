"""Running out of room: the GPU's memory, the node's RAM, shared memory or the disk."""

from gputui.jobs.logs.details import Details
from gputui.jobs.logs.diagnosis import Cure, DeathCause, Role, Signature, Topic, Trouble

_NOT_ENOUGH = (
    r"not (?:have )?enough|insufficient|ran out|out of(?! bounds| range)|exhausted|exceeds? (?:the )?available"
    r"|(?:not|cannot|unable to|failed to) allocate"
)
_OWN_SHARE = 0.75  # of a card: a program that fails below this was not alone on it


def _advise_more_vram(details: Details) -> str:
    ran_out = "The GPU's own memory ran out, so --mem does not help."
    held, wanted, had = details.held_mib, details.wanted_mib, details.card_mib or 0
    if wanted and 0 < 2 * had < wanted:
        return f"{ran_out} It asked for {_gib(wanted)} at once, so look for a wrong shape, batch size or length."
    if held and wanted:
        ran_out += f" The program held {_gib(held)} and asked for {_gib(wanted)} more."
        if details.least_mib < _OWN_SHARE * had:
            return f"{ran_out} Others had the rest of the card's {_gib(had)}: run one process on each GPU."
        if (details.idle_mib or 0) > max(wanted, 0.1 * held):
            ran_out += (
                " Much of it lay unused in small pieces: first set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
            )
    least = max(had, details.least_mib if held or had else 0)
    card = f"more than {least / 1024:.0f} GiB of VRAM" if least else "more VRAM"
    return f"{ran_out} Lower the batch size, or take a card with {card}."


def _gib(mib: float) -> str:
    return f"{mib / 1024:.1f} GiB" if mib >= 1024 else f"{mib:.0f} MiB"


def _advise_smaller_kv_cache(details: Details) -> str:
    length = f" to {details.tokens_that_fit} or less" if details.tokens_that_fit else ""
    return (
        "The model leaves too little VRAM for its KV cache. "
        f"Lower --max-model-len{length}, or take a larger card or more cards."
    )


VRAM_FULL = Trouble(
    DeathCause.GPU_OUT_OF_MEMORY,
    _advise_more_vram,
)
KV_CACHE_TOO_LARGE = Trouble(
    DeathCause.GPU_OUT_OF_MEMORY,
    _advise_smaller_kv_cache,
)
VRAM_IN_USE = Trouble(
    DeathCause.GPU_OUT_OF_MEMORY,
    "Part of the GPU's memory was in use already. Lower --gpu-memory-utilization, or run one model on each GPU.",
    cure=Cure.UNSHARED_CARD,
)
RAM_FULL = Trouble(
    DeathCause.OUT_OF_MEMORY,
    "System RAM ran out, so a larger GPU does not help. Raise --mem, or load less at a time.",
)
KILLED = Trouble(
    DeathCause.OUT_OF_MEMORY,
    "The program was killed, most likely because system RAM ran out. Raise --mem.",
)
SOME_MEMORY_FULL = Trouble(
    DeathCause.OUT_OF_MEMORY,
    "The log does not say which memory ran out. Raise --mem; if that does not help, it was the GPU's own.",
)
CANNOT_LOCK_MEMORY = Trouble(
    DeathCause.DISTRIBUTED_SETUP,
    "InfiniBand could not lock memory. Put ulimit -l unlimited in the script, or ask support.",
)

# The card's memory comes first, unless the message names the host.
# fmt: off
MEMORY_SIGNATURES = (
    Signature(KV_CACHE_TOO_LARGE, Role.FAULT, """
        that can be stored in kv cache | no available memory for the cache blocks | larger than the available kv cache
        not enough memory*mem-fraction-static
    """),
    Signature(VRAM_IN_USE, Role.FAULT, "less than desired gpu memory utilization"),
    Signature(RAM_FULL, Role.FAULT, """
        defaultcpuallocator: | by allocator cpu | allocator mklcpu | out of memory allocating*host memory
        node running low on memory | killed due to memory pressure | cudahostalloc*out of memory
        cudamallochost*out of memory | could not allocate pinned host | hostspace*failed to allocate
        java.lang.outofmemoryerror | outofmemoryerror()$ | cumemhostalloc*out of memory | cumemhostalloc*out_of_memory
        failed to cuda host alloc | nccl warn failed to malloc
    """),
    Signature(VRAM_FULL, Role.WARNING, """
        allocator (gpu*ran out of memory | failed to allocate*cuda_error_out_of_memory
        failed to allocate*from device: hip_error_outofmemory
    """),
    Signature(VRAM_FULL, Role.FAULT, """
        cuda*out of memory | hip out of memory | hip error: out of memory | hipmalloc*out of memory
        rocm error: out of memory | xpu out of memory | gpu*out of memory | out of memory*gpu | out of memory on device
        outofmemoryerror | cuda_error_out_of_memory | cudaerrormemoryallocation | hiperroroutofmemory
        hiperrormemoryallocation | hip_error_outofmemory | cuda oom | oom when allocating | out of gpu memory
        resource_exhausted*out of memory | resource exhausted*out of memory | resource_exhausted*failed to allocate
        resource exhausted*failed to allocate
        resourceexhaustederror | out of memory while trying to allocate | dst tensor is not initialized
        insufficient memory on accelerator | cuda driver error 2 in | gpubuffer::allocate failed | cudamalloc failed
        cuda memory space failed to allocate | kokkos*cuda*failed to allocate | kokkos*hip*failed to allocate
        kokkos*failed to allocate*cuda | cl_mem_object_allocation_failure | out of device memory
        hsa_status_error_out_of_resources*available free mem | not enough gpu memory | insufficient gpu memory
        no executable batch size found | enough gpu ram to fit | bfcarena*failed to allocate memory
        cusolver_status_alloc_failed | cufft_alloc_failed | cusparse_status_alloc_failed | failed to cuda calloc
        out_of_memory: cuda error | allocation on device$ | failed to cuda malloc | out of memory launching kernel
        out_of_memory: rmm failure | cumemalloc*out of memory | out of memory allocating*device memory
        out of memory in *cuda | out of memory in *.cu | out of memory in */hip/ | cufftallocfailed
        cublasallocfailed | thrust::system::detail::bad_alloc | outofdevicememory | out_of_device_memory
        allocate memory on*gpu | allocate memory on*device | cuda*outofmemory | unable to allocate cuda
        memoryerror*gpu | memoryerror*cuda | memoryerror: cu*failed | out of memory*.cu$ | out of memory*(device
        cudamalloc: cannot allocate | cuda error 2 *memory allocation
    """),
    Signature(VRAM_FULL, Role.SYMPTOM, """
        cublas_status_alloc_failed | cudnn_status_alloc_failed | rocblas_status_memory_error
        cublas_status_not_initialized when calling `cublascreate | nvml_success == r*cudacachingallocator
        could not create cudnn handle: cudnn_status_internal_error | memory not available to allocate buffer
        miopenstatusallocfailed | hipblas_status_alloc_failed
    """),
    Signature(CANNOT_LOCK_MEMORY, Role.SYMPTOM, """
        ibv_reg_mr*failed | ibv_create_qp failed | ibv_create_cq failed
    """),
    Signature(RAM_FULL, Role.FAULT, """
        memoryerror: | memoryerror$ | std::bad_alloc | cannot allocate memory | can't allocate memory
        cannot allocate vector of size | unable to allocate * for an array | not enough memory. failed to
        failed to allocate * bytes for array | failed to reallocate * bytes for array | insufficient virtual memory
        allocation would exceed memory limit | memory allocation of * bytes failed | could not malloc()
        fatal error: memory allocation failed | arrowmemoryerror | allocate: no space left$
    """),
    Signature(KILLED, Role.SYMPTOM, """
        : line *: * killed | ^killed$ | ] killed$ | : killed$ | killed by signal: killed | exitcode: -9)
        signal 9 (sigkill) | signal 9 (killed) | killed by signal: 9 | sigkill: 9 | with signal sigkill
        return code = -9 | exit code: -9 | exit code -9 | exit code 137 | sigkill(-9)
    """),
    Signature(SOME_MEMORY_FULL, Role.SYMPTOM, "error: out of memory"),
)
# fmt: on

MEMORY_TOPICS = (
    Topic(VRAM_FULL, r"(?:gpu|cuda\d?|device|video) (?:memory|ram|buffer)|vram", _NOT_ENOUGH),
    Topic(VRAM_FULL, r"on (?:the )?(?:gpu|device)", rf"(?:{_NOT_ENOUGH})(?=.*(?:memory|bytes|[gm]i?b))"),
    Topic(VRAM_FULL, r"(?:on|in|into) (?:the |this )?(?:gpu|vram)", r"(?:not|n.t) fit"),
    Topic(RAM_FULL, r"(?:host|system|cpu|main) memory|ram", _NOT_ENOUGH),
    Topic(RAM_FULL, r"^(?!.*(?:cuda|gpu|hip|device|shared)).*(?:memory allocation|malloc)", r"failed|failure"),
)

SHARED_MEMORY_FULL = Trouble(
    DeathCause.SHARED_MEMORY,
    "Shared memory (/dev/shm) seems to have run out. "
    "Use fewer data loader workers, or give the job or its container more memory.",
)

# fmt: off
SHARED_MEMORY_SIGNATURES = (
    Signature(SHARED_MEMORY_FULL, Role.FAULT, """
        insufficient shared memory | dataloader*out of shared memory | killed by signal: bus error
        unable to write to file </torch_ | unable to open shared memory object | unable to allocate shared memory
        unable to mmap *</torch_ | unable to resize file </torch_ | error while creating shared memory segment
        failed to extend /dev/shm | /dev/shm*no space left | no space left*/dev/shm | shm*posix_fallocate failed
        nccl warn*posix_fallocate failed | shm_open failed | not enough space*/dev/shm | exceeds /dev/shm size
        insufficient space in /dev/shm | shared memory*no space left | no space left*/psm_ | semlock*no space left
        sharedmemory(*no space left | error while attaching to shared memory segment
    """),
    Signature(SHARED_MEMORY_FULL, Role.SYMPTOM, """
        bus error$ | bus error*(core dumped) | line *: * bus error | (bus error | signal: bus error | exitcode: -7)
        sigbus
    """),
)
# fmt: on

SHARED_MEMORY_TOPICS = (Topic(SHARED_MEMORY_FULL, r"shm", rf"{_NOT_ENOUGH}|too small|full"),)

OVER_QUOTA = Trouble(
    DeathCause.DISK_FULL,
    "Your disk quota is used up. Delete files, or put output and caches on scratch.",
)
DISK_FULL = Trouble(
    DeathCause.DISK_FULL,
    "A file could not be written, most likely for lack of space or quota. Free some, or write to scratch.",
)

# fmt: off
FULL_DISK_SIGNATURES = (
    Signature(OVER_QUOTA, Role.FAULT, """
        disk quota exceeded | errno 122 | errno = 122 | over disk quota | filesystemquotaexceeded | os error 122
    """),
    Signature(DISK_FULL, Role.FAULT, """
        no space left on device | out of disk space | not enough disk space | not enough free space to write
        not enough free disk space | database or disk is full | error*disk full | errno 28] | errno = 28,
        nospacelefterror | pytorchstreamwriter failed writing file | inline_container*unexpected pos
        severe (38): error during write | oserror: * requested and * written | insufficient disk space
        no usable temporary directory
    """),
)
# fmt: on

FULL_DISK_TOPICS = (
    Topic(DISK_FULL, r"(?:disk|storage|free) space|disk quota", _NOT_ENOUGH),
    Topic(
        DISK_FULL,
        r"write|writing|wrote",
        r"short write|wrote (?:only )?\d+ (?:\w+ )?(?:instead of|of|out of) \d+|quota|file too large"
        r"|input/output error",
    ),
)

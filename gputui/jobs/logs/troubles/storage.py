"""Files that cannot be written or read: a full disk, a lock, or a missing permission."""

from gputui.jobs.logs.diagnosis import DeathCause, Role, Signature, Topic, Trouble
from gputui.jobs.logs.troubles import memory, software

OVER_QUOTA = Trouble(
    "quota",
    DeathCause.DISK_FULL,
    "Your disk quota is used up. Delete files, or put output and caches on scratch.",
)
DISK_FULL = Trouble(
    "free-space",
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
    Topic(DISK_FULL, r"(?:disk|storage|free) space|disk quota", memory.NOT_ENOUGH),
    Topic(
        DISK_FULL,
        r"write|writing|wrote",
        r"short write|wrote (?:only )?\d+ (?:\w+ )?(?:instead of|of|out of) \d+|quota|file too large"
        r"|input/output error",
    ),
)

HDF5_LOCKED = Trouble(
    "hdf5-lock",
    DeathCause.FILE_ACCESS,
    "HDF5 could not lock the file: another process has it open, or the shared disk has no locks. "
    "Give each writer its own file; for reading, set HDF5_USE_FILE_LOCKING=FALSE.",
)
FILE_LOCKED = Trouble(
    "file-lock",
    DeathCause.FILE_ACCESS,
    "A file could not be locked: another job holds it, or the shared disk has no locks. "
    "Give each job its own copy, or put it on the node's own disk.",
)
SQLITE_FAILED = Trouble(
    "sqlite",
    DeathCause.FILE_ACCESS,
    "SQLite works badly on a shared disk such as NFS or Lustre, and fails on a full one. "
    "Give each job its own database or cache, on the node's own disk.",
)
KERNEL_CACHE_CLASH = Trouble(
    "shared-cache",
    DeathCause.FILE_ACCESS,
    "Processes seem to have collided in a cache of compiled kernels. "
    "Set TRITON_CACHE_DIR and TORCHINDUCTOR_CACHE_DIR to a folder for each job, on the node's own disk.",
)
STALE_FILE = Trouble(
    "stale-file",
    DeathCause.FILE_ACCESS,
    "Another process removed, replaced or still held a file on the shared disk. "
    "Give each job its own files and caches; if it has them, tell support.",
)
READ_ONLY = Trouble(
    "read-only",
    DeathCause.FILE_ACCESS,
    "The job cannot write there. Point its output and caches at scratch, and --bind that folder into a container.",
)
PERMISSION_DENIED = Trouble(
    "permission",
    DeathCause.FILE_ACCESS,
    "The job may not read or write that path. "
    "Check it with ls -ld, and that no variable in it is empty; point output and caches at a folder of your own.",
)

# fmt: off
ACCESS_SIGNATURES = (
    Signature(HDF5_LOCKED, Role.FAULT, """
        unable to lock file | unable to lock the file | file locking disabled on this file system
    """),
    Signature(FILE_LOCKED, Role.FAULT, "file locking failed in adioi"),
    Signature(SQLITE_FAILED, Role.FAILED_COMMAND, """
        database is locked | disk i/o error | operationalerror*locking protocol | attempt to write a readonly database
        database disk image is malformed | file is not a database
    """),
    Signature(KERNEL_CACHE_CLASH, Role.FAILED_COMMAND, """
        filenotfounderror*.triton/ | filenotfounderror*triton_cache | filenotfounderror*/torchinductor_
        filenotfounderror*torch_compile_cache | resource busy*triton | stale file handle*triton
        directory not empty*triton | text file busy*triton | .triton/*file too short
        .triton/*cannot open shared object | torchinductor_*file too short
    """),
    Signature(FILE_LOCKED, Role.FAILED_COMMAND, """
        no locks available | does not appear to support flock | flock*function not implemented
        the file lock*could not be acquired | failed to lock: | failed to lock file | ^unable to acquire lock
        could not acquire*lock on | failed to acquire*file lock | lockerror: | directory cannot be locked
        error*could not acquire lock | .lock': file exists
        lmdb.error*function not implemented | [errno 524] unknown error
    """),
    Signature(STALE_FILE, Role.FAILED_COMMAND, """
        stale file handle | stale nfs file handle | resource busy: '*.nfs0 | .nfs0*resource busy | text file busy
    """),
    Signature(READ_ONLY, Role.FAILED_COMMAND, "read-only file system | cannot cache function*no locator avail"),
    Signature(software.NOT_EXECUTABLE, Role.FAILED_COMMAND, """
        execve()*permission denied | .sh: permission denied | sh: ./*: permission denied
        : line *: ./*: permission denied | /bin/*: line *: /*/bin/*: permission denied
        slurm_script: line *: /*/bin/*: permission denied | exec: *: permission denied
        fatal:   permission denied$ | could not access or execute an executable | permission denied: '*.sh'$
        /bin/python*: permission denied | child_exception_type*permission denied
    """),
    Signature(PERMISSION_DENIED, Role.FAILED_COMMAND, """
        [errno 13] permission denied | errno = 13, | permission denied (os error 13) | ': permission denied
        ’: permission denied | /*:*permission denied$ | /*: permission denied
        permissionerror at / | permissiondeniederror*; permission denied
        notwritableerror | nowritable*direrror | not have write permission | accessdeniedexception: /
        permission denied (eacces) | filesystem error*permission denied | [errno 1] operation not permitted: '
        kind: permissiondenied | permission to access file denied
    """),
)
# fmt: on

_NOT_ALLOWED = (
    r"not (?:writ|read)e?able|no (?:read|write) (?:access|permissions?)|operation not permitted"
    r"|(?:not have|insufficient|lacks?) (?:\w+ )?permissions?"
)
ACCESS_TOPICS = (
    Topic(FILE_LOCKED, r"flock|lockf|fcntl", r"oserror|blockingioerror|not (?:implemented|supported)"),
    Topic(
        FILE_LOCKED,
        r"^(?!.*(?:thread|mutex|pickle|memory|\bgil\b)).*\block(?:s|ed|ing|file)?",
        r"(?:not|cannot|unable to|failed to) (?:acquire|obtain|get|set|take|create|lock)|timed out|timeout|already"
        r"|another|temporarily unavailable|not (?:implemented|supported)",
    ),
    Topic(PERMISSION_DENIED, r"file|folder|directory|path|eperm|eacces|erofs", _NOT_ALLOWED),
    Topic(PERMISSION_DENIED, r"^(?!.*(?:ucx|socket|bind|403|api)).*permission", r"permission denied"),
)

"""What a job could not get at: a file, an account, a licence or the internet.

A script goes on after a failed download, so most rows are failed commands. One that a program raises counts as a fault.
A phrase belongs here only if it has advice of its own, or if neither `failed_request` nor a topic can tell it.
"""

import re

from gputui.jobs.logs.diagnosis import DeathCause, Role, Signature, Topic, Trouble
from gputui.jobs.logs.lines import phrases_in
from gputui.jobs.logs.troubles import software

HDF5_LOCKED = Trouble(
    DeathCause.FILE_ACCESS,
    "HDF5 could not lock the file: another process has it open, or the shared disk has no locks. "
    "Give each writer its own file; for reading, set HDF5_USE_FILE_LOCKING=FALSE.",
)
FILE_LOCKED = Trouble(
    DeathCause.FILE_ACCESS,
    "A file could not be locked: another job holds it, or the shared disk has no locks. "
    "Give each job its own copy, or put it on the node's own disk.",
)
SQLITE_FAILED = Trouble(
    DeathCause.FILE_ACCESS,
    "SQLite works badly on a shared disk such as NFS or Lustre, and fails on a full one. "
    "Give each job its own database or cache, on the node's own disk.",
)
KERNEL_CACHE_CLASH = Trouble(
    DeathCause.FILE_ACCESS,
    "Processes seem to have collided in a cache of compiled kernels. "
    "Set TRITON_CACHE_DIR and TORCHINDUCTOR_CACHE_DIR to a folder for each job, on the node's own disk.",
)
STALE_FILE = Trouble(
    DeathCause.FILE_ACCESS,
    "Another process removed, replaced or still held a file on the shared disk. "
    "Give each job its own files and caches; if it has them, tell support.",
)
READ_ONLY = Trouble(
    DeathCause.FILE_ACCESS,
    "The job cannot write there. Point its output and caches at scratch, and --bind that folder into a container.",
)
PERMISSION_DENIED = Trouble(
    DeathCause.FILE_ACCESS,
    "The job may not read or write that path. "
    "Check it with ls -ld, and that no variable in it is empty; point output and caches at a folder of your own.",
)

# fmt: off
FILE_SIGNATURES = (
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
FILE_TOPICS = (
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

SERVER_REFUSED = Trouble(
    None,
    "The server was overloaded or down. Download once on the login node, and let the jobs use that copy.",
    headline="a server turned it away",
)
NO_SUCH_MODEL = Trouble(
    None,
    "The hub shows no such model or data set. Check its name or path; if it is private, run hf auth login.",
    headline="a model or data set was not found",
)
GATED_MODEL = Trouble(
    DeathCause.CREDENTIALS,
    "Access is gated. "
    "Accept its licence on its Hugging Face page, then run hf auth login on the login node with the job's HF_HOME, or "
    "set HF_TOKEN.",
)
NO_HUB_TOKEN = Trouble(
    DeathCause.CREDENTIALS,
    "Hugging Face got no token that allows this. "
    "Run hf auth login on the login node with the job's HF_HOME, or set HF_TOKEN.",
)
NO_WANDB_KEY = Trouble(
    DeathCause.CREDENTIALS,
    "wandb has no key that may write to this project. Run wandb login on the login node, or set WANDB_MODE=offline.",
)
NO_LICENCE = Trouble(
    DeathCause.CREDENTIALS,
    "The program got no licence. "
    "Check its licence file or server; scontrol show licenses lists those that a job can wait for with --licenses.",
)
NOT_LOGGED_IN = Trouble(
    DeathCause.CREDENTIALS,
    "A key, token or password is missing or was refused, and a job cannot ask for one. "
    "Log in on the login node, or export the key before you submit.",
)
FORBIDDEN = Trouble(
    DeathCause.CREDENTIALS,
    "The server refused the request. Log in or accept its terms, and check that the link has not expired. "
    "If it works on the login node, download there.",
)
TICKET_EXPIRED = Trouble(
    DeathCause.CREDENTIALS,
    "Your Kerberos ticket ran out. Renew it with kinit, or keep the job's files on scratch.",
)

# fmt: off
REFUSAL_SIGNATURES = (
    # The server answered, although libraries go on to say that they could not connect.
    Signature(SERVER_REFUSED, Role.FAILED_COMMAND, """
        429 client error | http error 429 | 500 server error*https: | 502 server error*https:
        503 server error*https: | 504 server error*https: | 429 too many requests
        couldn't reach http*(error 429 | couldn't reach http*(error 50
    """),
    Signature(NO_SUCH_MODEL, Role.FAILED_COMMAND, """
        repositorynotfounderror | is not a local folder and is not a valid model identifier
        doesn't exist on the hub or cannot be accessed
    """),

    Signature(GATED_MODEL, Role.FAILED_COMMAND, """
        gatedrepoerror | cannot access gated repo | trying to access a gated repo | is a gated dataset on the hub
        access to model*is restricted | access to dataset*is restricted | access to public gated repositories
        your request to access*awaiting a review | because the pipeline is private or gated
        because the model is private or gated
    """),
    Signature(NO_HUB_TOKEN, Role.FAILED_COMMAND, """
        localtokennotfounderror | token is required*but no token found | invalid user token | invalid token passed
        user access token*is expired | invalid credentials in authorization header
        make sure your token has the correct permissions | you must login to the hugging face hub
        you don't have the rights to create a*under | couldn't reach http*unauthorized | couldn't reach http*(error 401
    """),
    Signature(NO_WANDB_KEY, Role.FAILED_COMMAND, """
        api_key not configured | no api key configured | wandb*api key must be | wandb*user is not logged in
        wandb*authenticationerror | commerror*permission denied | commerror*do not have permission
        commerror*permission_error | commerror*401 | commerror*error 403 | commerror*relogin required
    """),
    Signature(NO_LICENCE, Role.FAULT, """
        license checkout failed | license manager error | flexnet licensing error | flexlm error
        no gurobi license | gurobierror*licen | licensed number of users already reached | license has expired
        cannot connect to license server | could not checkout*license | failed to check out*license
        could not obtain license | licensing error: -
        unable to checkout*license | error*no valid license | error*license file not found | license is expired
    """),
    Signature(NOT_LOGGED_IN, Role.FAILED_COMMAND, """
        unable to locate credentials | (invalidaccesskeyid) | (expiredtoken) | (signaturedoesnotmatch)
        (accessdenied) when calling | access key id you provided does not exist | could not find kaggle.json
        could not resolve authentication method | could not read username for | could not read password for
        authentication failed for 'http | permission denied (publickey | username/password authentication failed
        unauthorized: authentication required | unable to retrieve auth token | unauthorized: incorrect username
        requested access to the resource is denied | aws error access_denied | permissionerror: access denied
        permissionerror: forbidden
    """),
    Signature(TICKET_EXPIRED, Role.FAILED_COMMAND, ": key has expired | ] key has expired"),
)
# fmt: on

NO_INTERNET = Trouble(
    DeathCause.NO_NETWORK,
    "Many clusters keep their nodes off the internet. "
    "Download on the login node, and give the job the local copy; or set https_proxy, if your site has a proxy.",
)
UNTRUSTED_CERTIFICATE = Trouble(
    DeathCause.NO_NETWORK,
    "The server's certificate was not trusted, as happens behind a proxy. "
    "Download on the login node, or set SSL_CERT_FILE and REQUESTS_CA_BUNDLE to the system's certificates.",
)
PACKAGE_INDEX_UNREACHABLE = Trouble(
    DeathCause.NO_NETWORK,
    "The job could not reach the package index. "
    "Install on the login node, and only activate the environment in the script.",
)
WANDB_UNREACHABLE = Trouble(
    DeathCause.NO_NETWORK,
    "wandb did not reach its server. Set WANDB_MODE=offline, and run wandb sync on the login node afterwards.",
)
HUB_UNREACHABLE = Trouble(
    DeathCause.NO_NETWORK,
    "The files are not in the cache, and the job could not fetch them. "
    "Download them on the login node (hf download NAME), then run with the same HF_HOME and HF_HUB_OFFLINE=1.",
)

# fmt: off
WANDB_BEGAN = Signature(None, Role.NOTE, "wandb: syncing run | wandb: resuming run | wandb: tracking run")
DOWNLOAD_BEGAN = Signature(None, Role.NOTE, 'downloading: "http | downloading http | downloading data from http')

OFFLINE_SIGNATURES = (
    Signature(UNTRUSTED_CERTIFICATE, Role.FAILED_COMMAND, """
        certificate_verify_failed | ssl certificate problem | server certificate verification failed
        x509: certificate signed by unknown
    """),
    Signature(PACKAGE_INDEX_UNREACHABLE, Role.FAILED_COMMAND, """
        after connection broken by*/simple/ | after connection broken by*/whl/
        could not install packages*connectionpool( | http 000 connection failed | unable to access index for repository
        download error (6) | download error (7) | download error (28) | request failed after*retries
    """),
    Signature(WANDB_UNREACHABLE, Role.FAILED_COMMAND, """
        run initialization has timed out | error communicating with wandb process
    """),
    Signature(WANDB_UNREACHABLE, Role.WARNING, "wandb: network error (connect | wandb: network error (proxy"),
    Signature(HUB_UNREACHABLE, Role.WARNING, "thrown while requesting"),
    Signature(HUB_UNREACHABLE, Role.FAILED_COMMAND, """
        couldn't connect to 'http | couldn't reach*on the hub | couldn't reach the hugging face hub
        localentrynotfounderror | offlinemodeisenabled | offline mode is enabled*cannot | cannot reach*offline mode
        outgoing traffic has been disabled | connection error, and we cannot find the requested files
    """),
)
# fmt: on

_LICENCE_REFUSED = (
    r"invalid|expired|denied|is required|no (?:\w+ )?licen[sc]es?|not (?:found|valid|available)"
    r"|licen[sc]e (?:server|error)"
    r"|(?:not|cannot|unable to|failed to) (?:be )?(?:find|get|obtain|acquire|check(?:ed)? ?out|verify|validate)"
)
_LOGIN_REFUSED = (
    r"\w*(?:authentication|unauthenticated|unauthori[sz]ed|credentials?|api_?key|api_?token)\w*(?:error|exception)"
    r"|(?:authentication|authori[sz]ation|log ?in) (?:has |is )?(?:failed|failure|error|required)"
    r"|(?:not|failed to|unable to) (?:authenticated?|logged in|log ?in)"
    r'|(?:please|must|need to) (?:log ?in|authenticate)|(?<!" 401 )unauthori[sz]ed|unauthenticated'
)
INTERNET_TOPICS = (
    Topic(
        NOT_LOGGED_IN,
        r"\w*(?:api|access|auth\w*|hf|hub|security|bearer|session)[ _-]?(?:key|token)(?:_id)?|credentials?"
        r"|authori[sz]ation header|password",
        r"keyerror|not (?:\w+ )?(?:set|find|found|configured|provided|defined|valid)|missing|required|requires"
        r"|invalid|incorrect|expired|revoked|must be (?:set|provided)|(?:please|must|need to) (?:set|provide|pass)"
        r"|no (?:valid )?\w*[ _]?(?:(?:api|access|auth|hf)[ _-]?(?:key|token)|credentials)",
    ),
    Topic(NOT_LOGGED_IN, r"token", r"token (?:has |is )?(?:expired|been revoked)"),
    Topic(NO_LICENCE, r"licen[sc](?:es?|ing)", _LICENCE_REFUSED),
    Topic(NOT_LOGGED_IN, r"^(?!.*digest)", _LOGIN_REFUSED),  # a digest is multiprocessing's
    Topic(
        NO_INTERNET,
        r"internet|network connect\w+",
        r"check your (?:internet|network)|no (?:internet|network)|(?:requires?|needs?) (?:an? )?(?:active )?internet",
    ),
    Topic(NO_INTERNET, r"oserror|ioerror", r"errno 101"),
    Topic(NO_INTERNET, r"getaddrinfo", r"errno -3"),
)

_NO_WAY_OUT = """
    name resolution | name or service not known | resolve host | resolve address | failed to resolve ' | no such host
    unknownhost | unknown host | host not found | eai_again | getaddrinfo enotfound | dns error | dial tcp: lookup
    no address associated | failed to lookup address | network is unreachable | host is unreachable | enetunreach
    ehostunreach | no route to host | connection timed out | resolving timed out | handshake operation timed out
    urlopen error timed out | httpx.connecttimeout | etimedout
    [errno -2] | [errno -3] | [errno 101] | [errno 110] | [errno 113]
"""
_NO_ANSWER = """
    timed out | i/o timeout | connecttimeout | connect timeout | connection timeout | timeout was reached
    seconds was reached | handshake timeout | connection refused | econnrefused | [errno 111] | connection reset
    econnreset | connectionerror | connecterror | connection error | connection failed | max retries exceeded
    failed to connect | failed connect | not connect to | n't connect | unable to connect | n't reach | cannot reach
    failed to establish | not establish | cannot assign requested address | address family not supported
    failed to respond | unable to execute http | error sending request
"""
_PROXY_FAILED = """
    proxyerror | tunnel connection failed | tunnel failed | proxyconnect | from proxy after | resolve proxy
    proxy authentication required | connect to proxy | unsuccessful tunnel | unable to tunnel
"""
_REFUSED = "unauthori | forbidden | error*401 | error*403 | http*401 | http*403 | exception: 401 | exception: 403"
# What a line with one of these means is for `failed_request` to say.
FAILED_REQUEST = Signature(None, Role.FAILED_COMMAND, _NO_WAY_OUT + _NO_ANSWER + _PROXY_FAILED + _REFUSED)

_LEADS_NOWHERE, _IS_UNANSWERED, _PROXY = (
    re.compile("|".join(map(re.escape, phrases_in(table)))) for table in (_NO_WAY_OUT, _NO_ANSWER, _PROXY_FAILED)
)
_LINK_TO_ADVICE = re.compile(
    r"\b(?:see|visit|refer to|information(?: at)?|details(?: at)?|error at|report (?:\w{1,9} ){0,3}(?:at|to))"
    r"\W{1,4}https?://\S+|https?://\S{0,80}(?:\b(?:docs?|issues|troubleshoot\w*|faq|help|support)\b|/download(?!\S))\S*"
)
_NAME = r"(?<![\w.-])(?:[a-z0-9-]{1,63}\.){1,6}"
_INTERNET_HOST = re.compile(
    rf"(?:{_NAME}(?:com|org|net|io|co|ai|dev)"
    # A university's nodes have such names too, but with a number.
    rf"|(?<![\w.-])[a-z]{{1,30}}\.(?:[a-z0-9-]{{1,63}}\.){{0,5}}(?:edu|gov|int|eu|uk|de|fr|ch|nl|se|cn|jp|ca|au))"
    r"(?![\w(-]|\.\w|(?::|'?, )(?!443\b)\d{3})"
    r"|\b(?:s3|gs|hf|docker|oras)://"
)
_OTHER_PORT = re.compile(r"(?:\bport[= ]|://[\w.-]{1,99}:)(?!443\b)\d{3}")  # a rank's, or a service's of the site
_CLUSTER_HOST = re.compile(
    r"localhost|(?<![\w.])(?:127|10|0|192\.168|172\.(?:1[6-9]|2\d|3[01]))(?:\.\d{1,3}){2,3}(?![\d.]|:53\b)|\[::1?\]"
    r"|(?:://|host=')[\w-]{1,63}[:/']|\.(?:local|localdomain|internal|cluster)\b"
    r"|(?:host(?:name|exception)?:?|lookup) [a-z-]{1,30}\d|httpconnection object"  # the next error names its host
)
_WEB = re.compile(r"http|urlopen|urllib|\burl\b|curl|wget|resolve host|requests/")
_DOWNLOAD = re.compile(r"download(?:ing)?(?![a-z])|urlretrieve|\binternet\b|(?<![a-z])hub\b|https://|(?::|port.)443\b")
_RANKS = re.compile(r"init_process_group|tcpstore|distributed.initialize|master_addr|torch/distributed/(?:rendez|dist)")
_STATUS = re.compile(
    r"(?:\bhttp(?:/[\d.]{1,3}|error|exception)?|\bstatus(?:[ _]?code)?|\berror(?:[ _]code)?|\bresponse(?: code)?"
    r"|exception|error occurred)[\s:=(\['\"]{1,4}(?<!\" )(40[13])"
    r"(?![\w/-]|[.,]\d| (?!client|for|from|unauth|anon|when)[a-z])"
    r"|(?<![\w.])(?<!\" )(40[13])\W{1,3}(?:client error|unauthori[sz]ed|forbidden)"  # after a quote: a server's own log
    r"|(?:unauthori[sz]ed|forbidden)\W{1,3}(?:http )?(40[13])\b"
)
_SERVICES = {
    HUB_UNREACHABLE: re.compile(r"huggingface\.co|\bhf\.co\b"),
    PACKAGE_INDEX_UNREACHABLE: re.compile(
        r"pypi\.org/simple|pythonhosted|anaconda\.(?:org|com)|npmjs|r-project|pkg\.julialang"
    ),
    WANDB_UNREACHABLE: re.compile(r"wandb\.ai"),
}


def failed_request(error: str, context: str = "") -> Signature | None:
    """Recognises a request that failed for lack of the internet or of a login, in any language's words.

    A server or a rank on the cluster fails with the same words, so they count only with a sign of the internet.
    Both arguments are in lower case. `context` tells what the program was doing, as the frames of a traceback do.
    """
    trouble = _trouble_of_request(_LINK_TO_ADVICE.sub("", error), context)
    return Signature(trouble, Role.FAILED_COMMAND) if trouble else None


def _trouble_of_request(error: str, context: str) -> Trouble | None:
    if _PROXY.search(error) and not re.search(r"host='(?:localhost|127\.)", error):
        return _unreachable(error)
    if status := _STATUS.search(error):
        return NOT_LOGGED_IN if "401" in status.groups() else FORBIDDEN
    leads_nowhere = _LEADS_NOWHERE.search(error)
    if not leads_nowhere and not _IS_UNANSWERED.search(error):
        return None
    other_port = _OTHER_PORT.search(error)
    if _INTERNET_HOST.search(error) and not other_port:
        return _unreachable(error)
    if _RANKS.search(context):
        return software.RANKS_NEVER_MET
    if other_port or _CLUSTER_HOST.search(error):
        return None
    both = f"{context} {error}"
    return _unreachable(error) if _DOWNLOAD.search(both) or (leads_nowhere and _WEB.search(both)) else None


def _unreachable(error: str) -> Trouble:
    return next((trouble for trouble, hosts in _SERVICES.items() if hosts.search(error)), NO_INTERNET)

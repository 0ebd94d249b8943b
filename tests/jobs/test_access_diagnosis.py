"""The internet, logins and files. The lines are short, model-written reconstructions of what each program prints."""

import pytest

from gputui.jobs.logs.diagnosis import NO_ERROR_SHOWN, UNKNOWN_ERROR, Ending
from gputui.jobs.logs.troubles import access, capacity, hardware, slurm, software
from tests.jobs.test_diagnosis import BUG, OOM, OOM_KILL, TASK_FAILED, TIME_LIMIT, TRACEBACK, TRAINING, raised_by, read
from tests.support import ROOT

HANDLING = "\n\nDuring handling of the above exception, another exception occurred:\n\n"
NO_DNS = "[Errno -2] Name or service not known"
NO_HUB = "OSError: We couldn't connect to 'https://huggingface.co' to load this file"
NO_ROUTE = "Max retries exceeded with url: /a (Caused by NewConnectionError('[Errno 101] Network is unreachable'))"
NO_WANDB = f"requests.exceptions.ConnectionError: HTTPSConnectionPool(host='api.wandb.ai', port=443): {NO_ROUTE}"
NO_CLONE = "fatal: unable to access 'https://github.com/a/b.git/': Could not resolve host: github.com\n"
NO_WGET = "wget: unable to resolve host address 'example.org'\n"
PIP_RETRIES = "WARNING: Retrying (Retry(total=0)) after connection broken by 'NewConnectionError()': /simple/timm/\n"
NO_SUCH_FILE = TRACEBACK + "FileNotFoundError: [Errno 2] No such file or directory: 'data/a.csv'"
HUB_401 = "requests.exceptions.HTTPError: 401 Client Error: Unauthorized for url: https://huggingface.co/a/b"
NFS_CLEAN_UP = (
    TRACEBACK.replace("<module>", "_run_finalizers") + "OSError: [Errno 16] Device or resource busy: '.nfs01'\n"
)
SHELL = "/var/spool/slurmd/job7/slurm_script: line 4: "


def raised(*errors):
    return HANDLING.join(TRACEBACK + error for error in errors) + "\n"


DEATHS = {
    access.NO_INTERNET: [
        raised("OSError: [Errno 101] Network is unreachable"),
        raised("TimeoutError: timed out", "urllib.error.URLError: <urlopen error timed out>"),
        raised(f"urllib.error.URLError: <urlopen error {NO_DNS}>", "RuntimeError: Error downloading train.gz"),
        f"Failed to download (trying next):\n<urlopen error {NO_DNS}>\n" + raised("RuntimeError: Error downloading a"),
        raised("RuntimeError: It looks like there is no internet connection and the repo could not be found"),
        raised(f"Exception: URL fetch failure on https://example.org/a.npz: None -- {NO_DNS}"),
        raised('botocore.exceptions.EndpointConnectionError: Could not connect to the endpoint URL: "https://a.b/"'),
        raised(f"httpx.ConnectError: {NO_DNS}", "openai.APIConnectionError: Connection error."),
        raised("urllib.error.URLError: <urlopen error Tunnel connection failed: 403 Forbidden>"),
        raised("requests.exceptions.ReadTimeout: HTTPSConnectionPool(host='a.org', port=443): Read timed out."),
        raised("httpx.ConnectTimeout: timed out"),
        f"[nltk_data] Error loading punkt: <urlopen error {NO_DNS}>\n"
        + raised("LookupError: \n****\n  Resource punkt not found.\n  Please use the NLTK Downloader"),
        'Downloading: "https://a.org/b.pth"\n' + raised("urllib.error.URLError: <urlopen error [Errno 111] Refused>"),
        NO_CLONE,
        NO_CLONE + "Job finished\nJob ID: 7\nCores: 4\nState: FAILED (exit code 128)",
        NO_CLONE + SHELL + "cd: b: No such file or directory\npython: can't open file 'a.py': [Errno 2] No such file",
        NO_WGET + NO_SUCH_FILE,
        "Retrying.\n".join(["Connecting to a.org|192.0.2.1|:443... failed: Connection timed out.\n"] * 3)
        + "Giving up.",
        "curl: (7) Failed to connect to example.org port 443: Connection refused",
        "curl: (28) Connection timed out after 300001 milliseconds",
        "ssh: connect to host github.com port 22: Connection timed out\nfatal: Could not read from remote repository.",
        'FATAL:   Unable to handle docker://a uri: pinging registry: Get "https://a.io/v2/": dial tcp: lookup',
        "ERROR: LoadError: RequestError: Could not resolve host: a.org while requesting https://a\n"
        "Stacktrace:\n [1] download",
        "Error in download.file(url, path) : \n  cannot open URL 'https://a.org/b'\nIn addition: Warning message:\n"
        "In download.file(url, path) :\n  URL 'https://a.org/b': status was 'Couldn't resolve host name'\n"
        "Execution halted",
        raised("FileNotFoundError: [Errno 2] No such file: 'w.pt'", f"URLError: <urlopen error {NO_DNS}>"),
        raised("ConnectionRefusedError: [Errno 111] Connection refused").replace("run.py", "gdown/download.py"),
        "Error using websave\nCould not access server. Host not found: a.example.com.\n\nError in fit (line 4)",
        "┌ Warning: could not download\n│   exception = Failed to connect to a.org port 443\n└ @ Pkg\n"
        "ERROR: LoadError: failed to clone from https://a.org/b.git",
        'Exception in thread "main" java.net.ConnectException: Connection timed out\n\tat a.HttpsClient.New(a.java:3)',
        "fatal: [n1]: FAILED!\n  msg: could not get https://a.org/key: " + NO_DNS,
        "curl: (56) CONNECT tunnel failed, response 403",
        'Error: pull model manifest: Get "https://a.ai/v2/b": dial tcp 192.0.2.1:443: i/o timeout',
    ],
    access.HUB_UNREACHABLE: [
        raised(f"socket.gaierror: {NO_DNS}", NO_HUB),
        "'(MaxRetryError())' thrown while requesting HEAD https://huggingface.co/a\nRetrying in 8s [Retry 5/5].\n"
        + raised(NO_HUB),
        raised("ConnectionError: Couldn't reach 'squad' on the Hub (ConnectionError)"),
        raised(NO_HUB) + "INFO shutting down\n" + raised("RuntimeError: Engine core initialization failed."),
        raised(NO_HUB) + TASK_FAILED + TIME_LIMIT,
        f"'{NO_DNS}' thrown while requesting HEAD a\nRetrying in 1s\n" + raised("OSError: Can't load the model"),
    ],
    access.PACKAGE_INDEX_UNREACHABLE: [
        PIP_RETRIES
        + "ERROR: No matching distribution found for timm\n"
        + raised("ModuleNotFoundError: No module named"),
        "CondaHTTPError: HTTP 000 CONNECTION FAILED for url <https://a.org/repodata.json>\nElapsed: -",
        "error: Failed to fetch: `https://pypi.org/simple/a/`\n  Caused by: Request failed after 3 retries",
        "Warning: unable to access index for repository https://a.org/src/contrib:\n  cannot open URL\n"
        "Error in library(sf) : there is no package called 'sf'\nExecution halted",
    ],
    access.WANDB_UNREACHABLE: [
        "wandb: Network error (ConnectionError), entering retry loop.\n" * 2 + TIME_LIMIT,
        "wandb: Network error (ConnectTimeout), entering retry loop.\n"
        + raised("TimeoutError", "wandb.errors.CommError: Run initialization has timed out after 90.0 sec."),
        "wandb: Network error (ConnectionError), entering retry loop.\n" + raised(NO_WANDB),
    ],
    access.UNTRUSTED_CERTIFICATE: [
        raised("urllib.error.URLError: <urlopen error [SSL: CERTIFICATE_VERIFY_FAILED] failed>")
    ],
    access.GATED_MODEL: [
        raised(HUB_401, "huggingface_hub.errors.GatedRepoError: 401 Client Error.", "OSError: a gated repo"),
        raised("HfHubHTTPError: 403 Forbidden: Please enable access to public gated repositories", NO_HUB),
        raised("DatasetNotFoundError: Dataset 'a' is a gated dataset on the Hub. You must be authenticated"),
        "Could not download 'a/b' pipeline.\nIt might be because the pipeline is private or gated so make\n"
        + raised("AttributeError: 'NoneType' object has no attribute 'to'"),
    ],
    access.NO_HUB_TOKEN: [
        raised("huggingface_hub.errors.LocalTokenNotFoundError: Token is required (`token=True`)"),
        raised("ConnectionError: Couldn't reach https://huggingface.co/a (error 401)"),
    ],
    access.NO_WANDB_KEY: [
        raised("wandb.errors.errors.UsageError: No API key configured. Use `wandb login` to log in.")
    ],
    access.NOT_LOGGED_IN: [
        raised(HUB_401),
        raised("KeyError: 'OPENAI_API_KEY'"),
        raised("ValueError: HF_TOKEN is not set"),
        raised("botocore.exceptions.NoCredentialsError: Unable to locate credentials"),
        "fatal: could not read Username for 'https://github.com': No such device or address",
        "git@github.com: Permission denied (publickey).\nfatal: Could not read from remote repository.",
        raised("MlflowException: API request failed with error code 401 != 200"),
        raised("somehub.errors.UnauthenticatedError: no"),
        "curl: (22) The requested URL returned error: 401",
    ],
    access.FORBIDDEN: [
        "fatal error: An error occurred (403) when calling the HeadObject operation: Forbidden",
        raised("urllib.error.HTTPError: HTTP Error 403: Forbidden"),
        "HTTP request sent, awaiting response... 403 Forbidden\n" + NO_SUCH_FILE,
    ],
    access.NO_LICENCE: [
        "License checkout failed.\nLicense Manager Error -15\nUnable to connect to the license server.",
        "Could not obtain license for it.\nFeature: A\nPath: b\nTotal time: 7 s.\nFinished.",
        "ERROR: LoadError: On worker 2:\nInvalid Gurobi license",
    ],
    access.HDF5_LOCKED: [
        raised("OSError: Unable to open file (file locking disabled on this file system, errno = 38)"),
        'IOError: HDF5 error back trace\n  File "H5F.c", line 5, in H5F_open\n    unable to lock the file',
        "  #003: H5FDsec2.c line 9 in H5FD_sec2_lock(): unable to lock file\n" + raised("OSError: NetCDF: HDF error"),
    ],
    access.SQLITE_FAILED: [
        raised("sqlite3.OperationalError: database is locked", "StorageInternalError: in the commit")
    ],
    access.KERNEL_CACHE_CLASH: [
        raised("FileNotFoundError: [Errno 2] No such file or directory: '/home/a/.triton/cache/b/c.tmp' -> 'c'"),
        raised("ImportError: /home/a/.triton/cache/b/cuda_utils.so: cannot open shared object file"),
    ],
    access.FILE_LOCKED: [
        raised("OSError: [Errno 37] No locks available"),
        raised_by("fcntl.flock(fd, fcntl.LOCK_EX)", "OSError: [Errno 38] Function not implemented"),
        raised("filelock._error.Timeout: The file lock '/a/b.lock' could not be acquired."),
        "Fatal error:\nFailed to lock: md.log. Already running simulation?",
        "==> Error: Timed out waiting for a write lock.",
    ],
    access.STALE_FILE: [raised("OSError: [Errno 116] Stale file handle")],
    access.READ_ONLY: [
        raised("OSError: [Errno 30] Read-only file system: '/opt/cache'"),
        raised("RuntimeError: cannot cache function 'f': no locator available for file 'a.py'"),
    ],
    access.PERMISSION_DENIED: [
        raised("PermissionError: [Errno 13] Permission denied: '/data'"),
        "mkdir: cannot create directory '/out': Permission denied",
        SHELL + "/results/a.txt: Permission denied",
        "Error in file(a) : cannot open the connection\nIn file(a) :\n  cannot open file 'b': Permission denied",
        "mkdir: cannot create directory '/out': Permission denied\n" + NO_SUCH_FILE.replace("data/", "/out/"),
        'Error in file(a, "w") : \n  cannot open the connection\nCalls: write.csv\nIn addition: Warning message:\n'
        "In file(a) :\n  cannot open file 'b': Permission denied\nExecution halted",
        'ERROR: LoadError: SystemError: opening file "/a/b": Permission denied',
    ],
    software.NOT_EXECUTABLE: [
        SHELL + "./run: Permission denied",
        raised_by("raise child_exception_type(errno_num)", "PermissionError: [Errno 13] Permission denied: './run'"),
        "slurmstepd: error: execve(): /home/a/run.py: Permission denied\n" + TASK_FAILED,
    ],
    software.MISSING_PACKAGE: [
        PIP_RETRIES + "ERROR: Could not find it (from versions: 1.0)\nERROR: No matching distribution found for timm",
        PIP_RETRIES + "Successfully installed timm\n" + raised("ModuleNotFoundError: No module named 'sf'"),
        "curl: (6) Could not resolve host: ntfy.sh\n" + raised("ModuleNotFoundError: No module named 'sf'"),
    ],
    access.NO_SUCH_MODEL: [raised(HUB_401, "huggingface_hub.errors.RepositoryNotFoundError: 401 Client Error.")],
    access.SERVER_REFUSED: [raised("requests.exceptions.HTTPError: 429 Client Error: Too Many Requests", NO_HUB)],
    software.RANKS_NEVER_MET: [
        raised(f"RuntimeError: The IPv4 network addresses of (n1, 29500) cannot be retrieved (gai error: {NO_DNS})."),
    ],
    software.NO_NETWORK_INTERFACE: [
        raised("RuntimeError: [gloo/pair.cc:1] connect [10.0.0.1]:9: Network is unreachable")
    ],
    capacity.VRAM_FULL: [
        "ERROR: CudaCustomAllocator out of memory\n [requestedSpace: 9 B]",
        raised("cryosparc_compute.skcuda_internal.cufft.cufftAllocFailed"),
        raised("pycuda._driver.MemoryError: cuMemAlloc failed: out of memory"),
        raised("MemoryError: std::bad_alloc: CUDA error at: a.hpp:6: cudaErrorMemoryAllocation out of memory"),
        "terminate called after throwing an instance of 'thrust::system::detail::bad_alloc'\n  what():  std::bad_alloc",
        "Fatal error:\ncudaMalloc failed: out of memory",
        raised("MemoryError: Not enough memory on GPU 0 for this box"),
        "ERROR: Out of GPU memory trying to allocate 9 GiB",
    ],
    capacity.RAM_FULL: [
        raised("pycuda._driver.MemoryError: cuMemHostAlloc failed: out of memory"),
        "ERROR: LoadError: OutOfMemoryError()",
        TRACEBACK + OOM + "wandb: Agent Starting Run: b\n" + SHELL + "9 Killed python a.py\n" + OOM_KILL,
    ],
    hardware.STORAGE_FAULT: ["cp: error reading 'a.nc': Input/output error"],
    UNKNOWN_ERROR: [
        raised(f"requests.exceptions.ConnectionError: HTTPConnectionPool(host='localhost', port=8000): {NO_ROUTE}"),
        raised(f"requests.exceptions.ConnectionError: HTTPConnectionPool(host='n12', port=8000): {NO_ROUTE}"),
        raised("httpx.ConnectError: [Errno 111] Connection refused", "openai.APIConnectionError: Connection error."),
        raised("urllib.error.URLError: <urlopen error [Errno 111] Connection refused>"),
        raised(
            "ConnectionError: Failed to connect to Ollama. Check that it is downloaded. https://ollama.com/download"
        ),
        raised("urllib.error.HTTPError: HTTP Error 404: Not Found"),
        raised_by("socket.gethostbyname(name)", f"socket.gaierror: {NO_DNS}"),
        raised("sqlite3.OperationalError: no such table: runs"),
        raised("ValueError: expected 401 rows"),
        raised("KeyError: 'pad_token'"),
        raised("TypeError: cannot pickle '_thread.lock' object"),
        raised("RuntimeError: failed to acquire the thread's lock"),
        raised("RuntimeError: unable to lock memory"),
        raised("RuntimeError: block 3 timed out"),
        "ssh: Could not resolve hostname n2.cluster.local: Name or service not known\n" + TASK_FAILED,
        f"'{NO_DNS}' thrown while requesting HEAD a\nRetrying in 1s\n" + NO_SUCH_FILE,
        "UCX  ERROR ibv_create_ah() on mlx5_0 failed: Input/output error\nSegmentation fault",
        "UCX  ERROR open(file_name=/proc/9/fd/3 flags=0x0) failed: Permission denied\nSegmentation fault",
        NO_SUCH_FILE,
        NO_SUCH_FILE.replace("run.py", "huggingface_hub/file_download.py"),
        raised("KeyError: 401"),
        raised("ZeroDivisionError: division by zero", NO_WANDB),
        BUG + raised("PermissionError: [Errno 13] Permission denied: '/out'"),
        raised("Exception: The node timed out during startup. See https://example.org/start"),
        raised('OperationalError: connection to server at "db.example.edu", port 5432 failed: Connection refused'),
        raised(
            "NewConnectionError: <urllib3.connection.HTTPConnection object>: [Errno 113] No route to host",
            f"ConnectionError: HTTPConnectionPool(host='gpu07.example.edu', port=8000): {NO_ROUTE}",
        ),
    ],
}


@pytest.mark.parametrize(("trouble", "text"), [(trouble, text) for trouble, texts in DEATHS.items() for text in texts])
def test_trouble(trouble, text):
    assert read(text).trouble == trouble


SURVIVED = [
    NO_CLONE,
    NO_WGET,
    PIP_RETRIES,
    "wandb: Syncing run a\nwandb: Network error (ConnectionError), entering retry loop.\n",
    "wandb: WARNING Retry attempt failed:\n" + raised(f"socket.gaierror: {NO_DNS}", NO_WANDB),
    "Exception in thread NetStatThr:\n" + raised(f"socket.gaierror: {NO_DNS}", NO_WANDB),
    "WARNING:check_version:Error fetching version info\n" + raised("urllib.error.URLError: <urlopen error timed out>"),
    f"'HTTPSConnectionPool(host='huggingface.co', port=443): {NO_ROUTE}' thrown while requesting HEAD https://a\n",
    f"Couldn't connect to the Hub: HTTPSConnectionPool(host='huggingface.co', port=443): {NO_ROUTE}.\n"
    "Will try to load from local cache.\n",
    "curl: (7) Failed to connect to localhost port 8000: Connection refused\n",
    "mkdir: cannot create directory '/run/user/7': Permission denied\n",
    "rm: cannot remove 'tmp/.nfs0001': Device or resource busy\n",
    NFS_CLEAN_UP,
    "Matplotlib created a temporary cache directory: [Errno 13] Permission denied: '/.config'\n",
    '127.0.0.1 - - "GET / HTTP/1.1" 403 -\n',
    "Attempt 1 failed: HTTP Error 403: Forbidden\nRetrying in 5 s\n",
    "df: /mnt/old: Stale file handle\n",
    "Warning: The cache directory for DeepSpeed Triton autotune, /home/a/.triton, appears to be on an NFS system.\n",
    "Warning: You are sending unauthenticated requests to the HF Hub. Please set a HF_TOKEN\n",
]


@pytest.mark.parametrize("survived", SURVIVED)
@pytest.mark.parametrize(
    ("end", "trouble"),
    [(BUG, UNKNOWN_ERROR), (TRACEBACK + OOM, capacity.VRAM_FULL), (TIME_LIMIT, slurm.TIMED_OUT), (TRAINING, None)],
    ids=["bug", "oom", "limit", "well"],
)
def test_trouble_that_the_job_got_over_is_not_its_cause(survived, end, trouble):
    assert read(survived + end).trouble == trouble


def test_a_server_that_refused_a_visitor_is_well():
    assert read('10.0.0.1:4121 - "GET /v1/models HTTP/1.1" 401 Unauthorized').trouble is None


def test_what_a_library_caught_is_no_bug():
    inside = raised("KeyError: 'a'", NO_WANDB).replace("run.py", "/env/site-packages/a.py")
    assert read(inside).cause == "no-network"


@pytest.mark.parametrize("last", ["", "CondaError: Run 'conda init' before 'conda deactivate'"])
def test_a_program_that_only_warns_did_without_its_environment(last):
    text = "CondaError: Run 'conda init' before 'conda activate'\n/a/run.py:9: UserWarning: slow\n" + last
    assert read(text).trouble is None
    assert read(text, Ending("FAILED", 1)).trouble == NO_ERROR_SHOWN


def test_a_new_error_amid_endless_repeats_is_found():
    flood = "[rank1]: NCCL error: remote process exited\n" * 9000
    found = read(flood + TRACEBACK + OOM + flood)
    assert (found.cause, found.evidence.number) == ("gpu-out-of-memory", 9004)


def test_a_clean_up_that_fails_on_nfs_kills_nothing():
    assert read(TRAINING + NFS_CLEAN_UP).trouble is None
    assert read(BUG + NFS_CLEAN_UP, Ending("FAILED", 1)).evidence.text == "KeyError: 'label'"


@pytest.mark.parametrize("survived", [NO_CLONE, "mkdir: cannot create directory '/run/user/7': Permission denied\n"])
def test_a_program_that_ran_after_a_failed_line_has_its_own_end(survived):
    ran = survived + "reading\nfitting\nplotting\n"
    assert read(ran).trouble is read(ran, Ending("COMPLETED")).trouble is None
    assert read(ran + "ERROR: no such column", Ending("FAILED", 1)).trouble == UNKNOWN_ERROR


@pytest.mark.parametrize(
    ("text", "code", "may_be_cut", "trouble"),
    [
        ("loss is nan, giving up", 127, True, NO_ERROR_SHOWN),
        ("ERROR: loss is nan", 127, True, UNKNOWN_ERROR),
        ("ERROR: a.csv: No such file or directory", 127, True, UNKNOWN_ERROR),
        (SHELL + "./md: No such file or directory", 127, True, software.MISSING_COMMAND),
        ("", 126, True, NO_ERROR_SHOWN),
        ("", 126, False, software.NOT_EXECUTABLE),
        (SHELL + "/opt/md/run: Permission denied", 126, True, software.NOT_EXECUTABLE),
    ],
)
def test_an_exit_code_that_may_be_cut_is_no_evidence_alone(text, code, may_be_cut, trouble):
    assert read(text, Ending("FAILED", code, exit_code_may_be_cut=may_be_cut)).trouble == trouble


FOUND_A_GPU = 'level=INFO msg="inference compute" library=cuda\n'
ON_THE_CPU = "load_tensors:   CPU_Mapped model buffer size = 417 MiB\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FOUND_A_GPU + ON_THE_CPU, "no-gpu-visible"),
        (FOUND_A_GPU + ON_THE_CPU + "load_tensors:   CUDA0 model buffer size = 9000 MiB\n", "time-limit"),
        (ON_THE_CPU, "time-limit"),
    ],
)
def test_a_model_that_left_its_gpu_unused_needs_no_more_time(text, cause):
    assert read(text + TIME_LIMIT, Ending("TIMEOUT")).cause == cause


@pytest.mark.parametrize(("plain", "typeset"), [(" ", "\xa0"), ("'", "\u2019")])
def test_a_log_that_came_by_mail_has_the_same_cause(gputui, tmp_path, plain, typeset):
    (tmp_path / "log").write_text((ROOT / "tests/logs/27.log").read_text().replace(plain, typeset))
    assert gputui("review", "--json", "--log", "log").json["cause"] == "no-network"

"""What a job could not get from outside: a download, an account or a licence."""

from gputui.jobs.logs.diagnosis import DeathCause, Role, Signature, Topic, Trouble

SERVER_REFUSED = Trouble(
    "server-refused",
    None,
    "The server was overloaded or down. Download once on the login node, and let the jobs use that copy.",
    headline="a server turned it away",
)
NO_SUCH_MODEL = Trouble(
    "no-such-model",
    None,
    "The hub shows no such model or data set. Check its name or path; if it is private, run hf auth login.",
    headline="a model or data set was not found",
)
GATED_MODEL = Trouble(
    "gated-model",
    DeathCause.CREDENTIALS,
    "Access is gated. "
    "Accept its licence on its Hugging Face page, then run hf auth login on the login node with the job's HF_HOME, or "
    "set HF_TOKEN.",
)
NO_HUB_TOKEN = Trouble(
    "hub-token",
    DeathCause.CREDENTIALS,
    "Hugging Face got no token that allows this. "
    "Run hf auth login on the login node with the job's HF_HOME, or set HF_TOKEN.",
)
NO_WANDB_KEY = Trouble(
    "wandb-login",
    DeathCause.CREDENTIALS,
    "wandb has no key that may write to this project. Run wandb login on the login node, or set WANDB_MODE=offline.",
)
NO_LICENCE = Trouble(
    "licence",
    DeathCause.CREDENTIALS,
    "The program got no licence. "
    "Check its licence file or server; scontrol show licenses lists those that a job can wait for with --licenses.",
)
NOT_LOGGED_IN = Trouble(
    "log-in",
    DeathCause.CREDENTIALS,
    "A key, token or password is missing or was refused, and a job cannot ask for one. "
    "Log in on the login node, or export the key before you submit.",
)
FORBIDDEN = Trouble(
    "forbidden",
    DeathCause.CREDENTIALS,
    "The server refused the request. Log in or accept its terms, and check that the link has not expired. "
    "If it works on the login node, download there.",
)
TICKET_EXPIRED = Trouble(
    "ticket-expired",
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
    "download-first",
    DeathCause.NO_NETWORK,
    "Many clusters keep their nodes off the internet. "
    "Download on the login node, and give the job the local copy; or set https_proxy, if your site has a proxy.",
)
UNTRUSTED_CERTIFICATE = Trouble(
    "certificate",
    DeathCause.NO_NETWORK,
    "The server's certificate was not trusted, as happens behind a proxy. "
    "Download on the login node, or set SSL_CERT_FILE and REQUESTS_CA_BUNDLE to the system's certificates.",
)
PACKAGE_INDEX_UNREACHABLE = Trouble(
    "install-first",
    DeathCause.NO_NETWORK,
    "The job could not reach the package index. "
    "Install on the login node, and only activate the environment in the script.",
)
WANDB_UNREACHABLE = Trouble(
    "wandb-offline",
    DeathCause.NO_NETWORK,
    "wandb did not reach its server. Set WANDB_MODE=offline, and run wandb sync on the login node afterwards.",
)
HUB_UNREACHABLE = Trouble(
    "hub-offline",
    DeathCause.NO_NETWORK,
    "The files are not in the cache, and the job could not fetch them. "
    "Download them on the login node (hf download NAME), then run with the same HF_HOME and HF_HUB_OFFLINE=1.",
)

# fmt: off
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
TOPICS = (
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
    Topic(NOT_LOGGED_IN, r"^(?!.*digest)", _LOGIN_REFUSED),
    Topic(
        NO_INTERNET,
        r"internet|network connect\w+",
        r"check your (?:internet|network)|no (?:internet|network)|(?:requires?|needs?) (?:an? )?(?:active )?internet",
    ),
    Topic(NO_INTERNET, r"oserror|ioerror", r"errno 101"),
    Topic(NO_INTERNET, r"getaddrinfo", r"errno -3"),
)

"""Software that is missing or does not fit together, and jobs of several processes that are started wrongly."""

from gputui.jobs.logs.diagnosis import DeathCause, Role, Signature, Topic, Trouble

CONDA_NOT_SET_UP = Trouble(
    DeathCause.ENVIRONMENT,
    "conda is not set up inside a job. Load its module or source its etc/profile.d/conda.sh before conda activate.",
)
NO_SUCH_ENVIRONMENT = Trouble(
    DeathCause.ENVIRONMENT,
    lambda details: (
        f"The environment {details.name or 'that the script activates'} was not found. "
        "Check its name or path; conda env list shows conda's."
    ),
)
NO_MODULE_COMMAND = Trouble(
    DeathCause.ENVIRONMENT,
    "The job's shell has no module command. Start the script with #!/bin/bash -l.",
)
UNKNOWN_MODULE = Trouble(
    DeathCause.ENVIRONMENT,
    lambda details: (
        f"The module {details.name or 'that the script loads'} does not exist here. "
        "Find its name with module spider or module avail."
    ),
)
MODULE_CONFLICT = Trouble(
    DeathCause.ENVIRONMENT,
    lambda details: (
        f"The module {details.name or 'that the script loads'} needs or clashes with another. "
        "Run module purge first, and load what module spider says it needs."
    ),
)
# A script goes on after these, and its program then runs without the environment.
SCRIPT_SETUP = (CONDA_NOT_SET_UP, NO_SUCH_ENVIRONMENT, NO_MODULE_COMMAND, UNKNOWN_MODULE, MODULE_CONFLICT)
MISSING_PACKAGE = Trouble(
    DeathCause.ENVIRONMENT,
    lambda details: (
        f"The job did not find {details.name or 'a package'}. Activate your environment in the script, "
        "or install the package there."
    ),
)
UV_OFFLINE = Trouble(
    DeathCause.ENVIRONMENT,
    "uv is offline, and its cache lacks a package. Run uv sync on the login node first.",
)
MIOPEN_CACHE = Trouble(
    DeathCause.ENVIRONMENT,
    "MIOpen could not use its cache in your home. "
    "Set MIOPEN_USER_DB_PATH and MIOPEN_CUSTOM_CACHE_DIR to a folder on the node's own disk.",
)
CONTAINER_FAILED = Trouble(
    DeathCause.ENVIRONMENT,
    "The container did not start. Check the image's path, and that each bound folder exists.",
)

# fmt: off
ENVIRONMENT_SIGNATURES = (
    Signature(CONDA_NOT_SET_UP, Role.FAILED_COMMAND, """
        run 'conda init' before | not been properly configured to use 'conda activate' | conda: command not found
        conda: not found | mamba: command not found | run 'mamba init' | shell not initialized
        invalid choice: 'activate' | conda.sh: no such file | activate: command not found
    """),
    Signature(NO_SUCH_ENVIRONMENT, Role.FAILED_COMMAND, """
        could not find conda environment | environmentnamenotfound | environmentlocationnotfound
        not a conda environment | activate: no such file | cannot activate, prefix does not exist
        directorynotacondaenvironmenterror
    """),
    Signature(NO_MODULE_COMMAND, Role.FAILED_COMMAND, """
        module: command not found | module: not found | /lmod: no such file | /modulecmd*: no such file
    """),
    Signature(UNKNOWN_MODULE, Role.FAILED_COMMAND, """
        module(s) are unknown | unable to locate a modulefile
    """),
    Signature(MODULE_CONFLICT, Role.FAILED_COMMAND, """
        lmod has detected the following error | cannot be loaded as requested | cannot be loaded due to
        conflicts with the currently loaded module | depends on one of the module | error: load of requirement
        :error:*tcl command execution failed
    """),
    Signature(MISSING_PACKAGE, Role.FAULT, """
        no module named | packagenotfounderror | distributionnotfound | there is no package called
        importerror: *pip install | importerror: *not installed | importerror: *not found in your environment
        no package metadata was found | package * not found in current path
        packagesnotfound | resolvepackagenotfound | unsatisfiableerror | no matching distribution found
        resolutionimpossible
        cannot find a working triton
    """),
    Signature(UV_OFFLINE, Role.FAULT, "network connectivity is disabled | the network was disabled"),
    Signature(MISSING_PACKAGE, Role.FAILED_COMMAND, "error: externally-managed-environment"),
    Signature(MIOPEN_CACHE, Role.FAULT, "miopen error*sqlite | miopen error*open database file"),
    Signature(CONTAINER_FAILED, Role.FAULT, "permission denied*docker daemon"),
)
# fmt: on

MISSING_LIBRARY = Trouble(
    DeathCause.ENVIRONMENT,
    lambda details: (
        f"The job did not find {details.name or 'a library or compiler'}. "
        "Load the modules that the program was built with, such as CUDA's, in the script."
    ),
)
VERSION_CLASH = Trouble(
    DeathCause.ENVIRONMENT,
    "The installed packages or libraries do not fit together. "
    "Install them afresh in a new environment, and load no module that the program does not need.",
)
BUILT_FOR_OTHER_CPU = Trouble(
    DeathCause.ENVIRONMENT,
    "The program was built for another kind of CPU. Build or install it on a node of this kind.",
)
MISSING_COMMAND = Trouble(
    DeathCause.ENVIRONMENT,
    lambda details: (
        f"The job did not find {details.name or 'a command'}. "
        "Check the spelling, and load its module or activate its environment in the script."
    ),
)
NOT_EXECUTABLE = Trouble(
    DeathCause.ENVIRONMENT,
    lambda details: (
        f"The job may not execute {details.name or 'its program'}. Run chmod +x on it, or start it with bash or python."
    ),
    headline="a program is not executable",
)
CPU_BUILD = Trouble(
    DeathCause.ENVIRONMENT,
    "This build of the program lacks GPU support or a part it needs. Install or load a GPU build.",
)
MISSING_GPU_LIBRARIES = Trouble(
    DeathCause.ENVIRONMENT,
    "The program could not load CUDA's libraries, so it saw no GPU. "
    "Install its CUDA extra, or load the CUDA and cuDNN modules that it was built for.",
)

# fmt: off
PROGRAM_SIGNATURES = (
    Signature(MISSING_LIBRARY, Role.FAULT, """
        cannot open shared object file | error while loading shared libraries | error loading shared library
        libdevice not found | could not load library libcu | can't find libdevice | cuda_home*not set
        cuda_home does not exist | could not find nvcc | nvcc: not found | no such file or directory: '*nvcc'
        couldn't find ptxas | couldn't invoke ptxas | unable to load any of {libcudnn
        cudnn_status_sublibrary_loading_failed | cuda setup failed | python.h: no such file | failed to find c compiler
        ninja is required to load | cuda_runtime.h: no such file | no such file or directory: 'ninja'
        error launching cuda compiler | no working c++ compiler | cppcompileerror | ld: cannot find -l
        library not found$ | cannot load mpi library | hiprtc_error_compilation | cuda*symbol not found
        failed to open libnvrtc
    """),
    Signature(VERSION_CLASH, Role.FAULT, """
        undefined symbol | version `cxxabi*not found | version*glibc*not found | symbol lookup error
        : relocation error: | error relocating*symbol not found | loaded runtime cudnn library
        cudnn version incompatibility | cudnn_status_version_mis | sublibrary_version_mismatch
        cannot import name*site-packages | cannot import name*dist-packages | cannot import name*from 'typing'
        cannot import name*from 'collections' | cannot import name*unknown location | compiled with different cuda
        mismatches the version that was used | does not match the version torch was compiled | numpy.dtype size changed
        multiarray failed to import | _array_api not found | numpy is not available | module 'numpy' has no attribute
        -packages/*attributeerror: module ' | operator torchvision::nms does not exist
        jaxlib*is newer than and incompatible | jaxlib is version*requires | importerror: *is required
        importerror: *requires | versionconflict | descriptors cannot*be created directly | failed to import encodings
        failed to get the python codec | incompatible with libiomp | couldn't load custom c++ ops
        but found lib*omp*already initialized | error building extension
        transformers does not recognize this architecture | unsupported gnu version
        reading tpx file*with version*program | mismatched nccl version | failed to load pytorch c extensions
        incompatible protobuf gencode | module 'tensorflow' has no attribute 'session'
        module 'tensorflow' has no attribute 'placeholder' | module 'tensorflow' has no attribute 'contrib'
        module 'jax' has no attribute 'tree_ | module 'jax.random' has no attribute 'keyarray'
        unsupported operand type(s) for |: 'type' | 'type' object is not subscriptable
        model architectures*are not supported for now | is already used by a transformers config
    """),
    Signature(VERSION_CLASH, Role.SYMPTOM, """
        dnn library initialization failed | dnn library is not found | dnn != nullptr
        cudnn_status_not_initialized | fail to find the dnn implementation
    """),
    Signature(BUILT_FOR_OTHER_CPU, Role.FAULT, """
        illegal instruction*(core dumped) | : illegal instruction$ | line *: * illegal instruction
        exec format error | cannot execute binary file | and the processor support intel
        instructions, but these aren't available on your machine | baseline optimizations*doesn't support
    """),
    Signature(CONTAINER_FAILED, Role.FAULT, """
        fatal:*could not open image | fatal:*container creation failed | fatal:*while making image
        fatal:*unable to handle docker | fatal:*image*architecture | pyxis: failed to import
        pyxis: couldn't start container | pyxis: container start failed | cannot connect to the docker daemon
        failed to create user namespace
    """),
    Signature(MISSING_COMMAND, Role.FAILED_COMMAND, """
        command not found | execve():*no such file | executable file not found | bad interpreter
        slurm_script: *: not found$ | sh: *: not found$ | exec: *: not found$
        ^bash: */bin/*: no such file or directory | bin/env: *: no such file or directory
        : line *: */bin/*: no such file or directory | /bin/python*: no such file or directory
        unable to find the specified executable | cannot execute: required file not found
        mpirun or mpiexec were not found | error: failed to spawn: `
    """),
)
# fmt: on

PROGRAM_TOPICS = (
    Topic(
        MISSING_LIBRARY,
        r"shared (?:library|object)|dynamic library|compiler|cuda toolkit",
        r"missing|not found|not installed|(?:not|cannot|unable to|failed to) (?:find|load)",
    ),
    Topic(
        VERSION_CLASH,
        r"version|pip install|conda install",
        r"please (?:re)?install|(?:please|you to|must) (?:upgrade|downgrade)|(?:pip|conda) install"
        r"|requires? .{0,80}\d\.\d.{0,80}(?: but (?:got|found|you have)|installed version)",
    ),
    Topic(VERSION_CLASH, r"attributeerror|importerror", r"was removed in"),
    Topic(
        VERSION_CLASH,
        r"(?:upgrade \w+ to|requires? [\w-]+) (?:at least |version |>= ?)v?\d+\.\d+|\d\.\d+ or (?:newer|later|higher)",
        r"requires?|required",
    ),
    Topic(MISSING_COMMAND, r"_execute_child|child_exception_type", r"filenotfounderror"),
    Topic(
        MISSING_PACKAGE,
        r"install(?:ed|ation)?",
        r"not (?:\w+ )?installed|please install|pip3? install|to be installed|ensure .{0,60} installed",
    ),
    Topic(MISSING_LIBRARY, r"lib[a-z]\w+(?<!library)", r"(?:not|failed to|unable to) (?:load|find)"),
    Topic(VERSION_CLASH, r"importerror", r"importerror(?!.*(?:relative import|import name))"),
    Topic(MISSING_LIBRARY, r"[a-z]{2,12}_?(?:home|root)", r"is not (?:set|defined)"),
    Topic(VERSION_CLASH, r"failed to import", r"because of"),
    Topic(MISSING_LIBRARY, r"opencl program|opencl kernels?", r"(?:not|failed to) (?:build|compile)"),
)

PORT_TAKEN = Trouble(
    DeathCause.DISTRIBUTED_SETUP,
    lambda details: (
        f"The port {details.port or 'that it listens on'} is taken, probably by another job on the node. "
        "Derive the port from $SLURM_JOB_ID, or use torchrun --standalone."
    ),
)
MORE_WORKERS_THAN_GPUS = Trouble(
    DeathCause.DISTRIBUTED_SETUP,
    "The program wants more GPUs than it can see. Start one worker for each GPU, and number the GPUs from 0.",
)
TASKS_MISMATCH = Trouble(
    DeathCause.DISTRIBUTED_SETUP,
    "The program's count of processes does not suit the job. Match it with --nodes, --ntasks-per-node and the GPUs.",
)
LAUNCHER_MISSING = Trouble(
    DeathCause.DISTRIBUTED_SETUP,
    "The program did not get its rank and its peers' address. "
    "Start it with torchrun, or set MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE.",
)
MPI_DID_NOT_START = Trouble(
    DeathCause.DISTRIBUTED_SETUP,
    "MPI did not start. Try srun --mpi=pmix or mpirun, with the MPI that the program was built for.",
)
NO_NETWORK_INTERFACE = Trouble(
    DeathCause.DISTRIBUTED_SETUP,
    "The processes found no network to talk over. "
    "Set NCCL_SOCKET_IFNAME (or GLOO_SOCKET_IFNAME) to an interface that ip addr shows on the nodes.",
)
RANKS_NEVER_MET = Trouble(
    DeathCause.DISTRIBUTED_SETUP,
    "The processes could not reach each other. "
    "Start them on every node with srun, and set MASTER_ADDR to the job's first node; NCCL_DEBUG=INFO shows more.",
)
RANK_STALLED = Trouble(
    None,
    "The ranks waited in vain for one of them, and the log does not say why. "
    "Look for a step that only some ranks take, or run again with NCCL_DEBUG=INFO.",
    headline="a rank stalled",
)

# fmt: off
DISTRIBUTED_SIGNATURES = (
    Signature(PORT_TAKEN, Role.FAULT, """
        address already in use | eaddrinuse | on port*another process is utilizing | could not start grpc server
        failed to bind to address
    """),
    # Of the agents of torchrun on one node, all but one say this and go on.
    Signature(PORT_TAKEN, Role.WARNING, "server socket has failed to listen"),
    Signature(MORE_WORKERS_THAN_GPUS, Role.FAULT, """
        invalid device ordinal | duplicate gpu detected | your machine only has | cuda_error_invalid_device (
        hiperrorinvaliddevice) | number of required gpus exceeds | larger than the number of available gpus
        world size*larger than*gpus | more gpus*than*available | invalid device id | cuda driver error 101
        device >= 0 && device < num_gpus | illegal value for deviceindex | device_id*is out of range
        local rank*out of bounds | no slot '*specified on host | but torch.cuda.device_count() is
        gpus*requested*but only*available | unable to bind to cuda device | _visible_devices contains more devices
    """),
    Signature(TASKS_MISMATCH, Role.FAULT, """
        configured in slurm*does not match | --ntasks=*is not supported | not enough slots available
        all nodes which are allocated for this job are already filled | gpu tasks found on node
        no domain decomposition for | thread-mpi ranks*conflict
        setting the number of thread-mpi ranks is only supported | omp_num_threads*and the number of threads requested
        number of devices*is not a multiple of number of | must be divisible by tensor parallel size
        is not divisible by*parallel*size | world size*is not divisible by
        train_batch_size is not equal to micro_batch | pme tasks were required to run
        your choice of*mpi rank*and the use of | contains a large prime factor
        separate pme ranks | gpu tasks assigned on node*must match | thread-mpi ranks with * total threads
        does not match the thread-mpi ranks | can lead to conflicting demands | number of allocated processors
        specified processors != physical processors | in lightning, but the product | should equal the world size
        number of devices*product of mesh_shape | less than two gpu ids
        cannot provide a placement group | no extra nodes available via hostfile | rank should be in the interval
        don't match the local rank values
    """),
    Signature(LAUNCHER_MISSING, Role.FAULT, """
        environment variable*expected, but not set | keyerror: 'local_rank' | keyerror: 'rank' | keyerror: 'world_size'
        keyerror: 'master_addr' | keyerror: 'master_port' | coordinator_address should be defined
        number of processes must be defined | unrecognized arguments: --local-rank
        unrecognized arguments: --local_rank
        default process group twice | failed to recognize coordinator address
        port number of the rendezvous endpoint | int() with base 10:*master_port
        distributed.initialize() must be called before | aborted connect attempt as there is a request
    """),
    Signature(MPI_DID_NOT_START, Role.FAULT, """
        not built with slurm's pmi | direct launched using | pmi2_init failed | pmi_init*failed | pmix_init failed
        cannot find mpi plugin | cannot create mpi context | invalid mpi type | orte was unable to reliably start
        pmi2 failed to initialize | pmi2 initialized but returned bad values
    """),
    Signature(MPI_DID_NOT_START, Role.SYMPTOM, """
        error occurred in mpi_init | fatal error in pmpi_init | fatal error in mpi_init | mpi_init has failed
        gtl library is not linked | ^pmi*failed to initialize | called before mpi_init was invoked
    """),
    Signature(NO_NETWORK_INTERFACE, Role.FAULT, """
        no socket interface found | no usable listening interface | gloo*unable to find address for
        unable to find interface for: [ | ifa != nullptr
        verify nccl_*ifname | no valid <ipv4_or_hostname> | no valid [ipv6]:port
    """),
    Signature(NO_NETWORK_INTERFACE, Role.SYMPTOM, """
        socketfinalizeaccept: wrong type | is neither af_inet | enforce fail at*gloo/transport/tcp/device.cc
        ucx*destination is unreachable | gloo*network is unreachable | gloo*no route to host
        btl_tcp*connect() to*failed
    """),
    Signature(RANKS_NEVER_MET, Role.SYMPTOM, """
        client socket has timed out | client socket has failed to connect | rendezvoustimeouterror
        rendezvousconnectionerror | connection to the c10d store has failed | timed out initializing process group
        timed out*waiting for clients | diststoreerror | distnetworkerror: *connect to | connect() timed out
        connectfullmesh failed | socketstartconnect | socketpollconnect | nccl warn*connect to*failed
        nccl warn*call to connect | ibv_modify_qp failed | deadline_exceeded*barrier timed out
        deadline_exceeded*coordinat | deadline_exceeded*registertask | network addresses of*cannot be retrieved
        runtimeerror: connection timed out | runtimeerror: connection refused | gloo*connection refused
        retrieving nccluniqueid | runtimeerror: socket timeout | worknccl(seqnum=1, | failed to connect to gcs
        unable to connect to redis. if | could not find any running ray instance
        ncclsystemerror | ncclinternalerror | ncclinvalidusage | nccl*unhandled system error | nccl*invalid usage
        nccl error*internal error | default process group has not been initialized
        valueerror: host not found | command 'ssh *returned non-zero
        jax distributed service*deadline_exceeded
    """),
    Signature(RANK_STALLED, Role.AFTERMATH, """
        collective operation timeout | watchdog got stuck | nccl operations have failed or timed out
        timed out waiting*for * operation to complete
    """),
)
# fmt: on

DISTRIBUTED_TOPICS = (
    Topic(
        MORE_WORKERS_THAN_GPUS, r"gpus|cuda devices", r"(?:requested|asked for|requires?|needs?) .{0,60} but only \d+"
    ),
    Topic(MPI_DID_NOT_START, r"pmi[2x]?", r"failed to initiali[sz]e|initiali[sz]ation failed|not found|unable to"),
    Topic(
        RANKS_NEVER_MET,
        r"init_process_group|tcpstore|distributed.initialize|master_addr",
        r"not known|unreachable|refused|timeout",
    ),
)

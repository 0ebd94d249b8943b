"""Jobs of several processes that are started wrongly, or cannot talk to each other."""

from gputui.jobs.logs.diagnosis import DeathCause, Role, Signature, Topic, Trouble

PORT_TAKEN = Trouble(
    "port-taken",
    DeathCause.DISTRIBUTED_SETUP,
    lambda details: (
        f"The port {details.port or 'that it listens on'} is taken, probably by another job on the node. "
        "Derive the port from $SLURM_JOB_ID, or use torchrun --standalone."
    ),
)
MORE_WORKERS_THAN_GPUS = Trouble(
    "more-workers-than-gpus",
    DeathCause.DISTRIBUTED_SETUP,
    "The program wants more GPUs than it can see. Start one worker for each GPU, and number the GPUs from 0.",
)
TASKS_MISMATCH = Trouble(
    "tasks-mismatch",
    DeathCause.DISTRIBUTED_SETUP,
    "The program's count of processes does not suit the job. Match it with --nodes, --ntasks-per-node and the GPUs.",
)
LAUNCHER_MISSING = Trouble(
    "launcher-missing",
    DeathCause.DISTRIBUTED_SETUP,
    "The program did not get its rank and its peers' address. "
    "Start it with torchrun, or set MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE.",
)
MPI_DID_NOT_START = Trouble(
    "mpi-launch",
    DeathCause.DISTRIBUTED_SETUP,
    "MPI did not start. Try srun --mpi=pmix or mpirun, with the MPI that the program was built for.",
)
NO_NETWORK_INTERFACE = Trouble(
    "network-interface",
    DeathCause.DISTRIBUTED_SETUP,
    "The processes found no network to talk over. "
    "Set NCCL_SOCKET_IFNAME (or GLOO_SOCKET_IFNAME) to an interface that ip addr shows on the nodes.",
)
RANKS_NEVER_MET = Trouble(
    "ranks-never-met",
    DeathCause.DISTRIBUTED_SETUP,
    "The processes could not reach each other. "
    "Start them on every node with srun, and set MASTER_ADDR to the job's first node; NCCL_DEBUG=INFO shows more.",
)
RANK_STALLED = Trouble(
    "rank-stalled",
    None,
    "The ranks waited in vain for one of them, and the log does not say why. "
    "Look for a step that only some ranks take, or run again with NCCL_DEBUG=INFO.",
    headline="a rank stalled",
)

# fmt: off
SIGNATURES = (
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

TOPICS = (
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

"""What differs between the makers of GPUs."""

from typing import NamedTuple

# nvidia-smi cannot query a MIG slice, and measures no load on one. Its table has the slice's memory.
_MIG_SLICES = r"""{ nvidia-smi -L && nvidia-smi; } | awk -v OFS=', ' '/^GPU/ {gpu = $2 + 0}
        sub(/\)$/, "") && /MIG-/ && index(ENVIRON["CUDA_VISIBLE_DEVICES"] ",", $NF ",") {
            own[gpu, $4 + 0] = $NF ", MIG " $2 }
        $6 == "|" && ($2, $5) in own {print n++, own[$2, $5], $7 + 0, $9 + 0, "[N/A]"}'"""
_HAS_SLICES = "[[ $CUDA_VISIBLE_DEVICES == MIG-* ]]"
_AS_CSV = "--format=csv,noheader,nounits"

# The commands that list a node's GPUs with their load and memory. The first that answers counts.
PROBES = {
    "mig": ("bash", "-o", "pipefail", "-c", f"{_HAS_SLICES} || exit 127; {_MIG_SLICES}"),  # in nvidia's columns
    "nvidia": ("nvidia-smi", "--query-gpu=index,uuid,name,memory.used,memory.total,utilization.gpu", _AS_CSV),
    "rocm": ("rocm-smi", "--showproductname", "--showuse", "--showmeminfo", "vram", "--json"),
    "amd": ("amd-smi", "metric", "--usage", "--mem-usage", "--json"),  # new releases of ROCm have only this tool
    "intel": ("xpu-smi", "discovery", "--dump", "1,2,16"),  # number, name, memory
}
AMD_NAMES = ("amd-smi", "static", "--asic", "--json")  # which its metrics lack
MONITOR_SECONDS = 10

_NVIDIA_SAMPLER = f"""if {_HAS_SLICES}; then
    while {_MIG_SLICES}; do sleep {MONITOR_SECONDS}; done
else
    nvidia-smi --id="$CUDA_VISIBLE_DEVICES" --query-gpu=index,utilization.gpu,memory.used,memory.total \\
        {_AS_CSV} --loop={MONITOR_SECONDS}
fi"""
# These tools may list other jobs' cards too, so each line begins with the job's own.
_AMD_SAMPLER = f"""while gputui_sample=$({" ".join(PROBES["rocm"])} 2>/dev/null ||
    {" ".join(PROBES["amd"])} | grep -A1 -E '"(gpu|gfx_activity|total_vram|used_vram)"' | tr -d ' '); do
    echo "gpus=${{SLURM_JOB_GPUS:-$ROCR_VISIBLE_DEVICES}} ${{gputui_sample//$'\\n'/}}"
    sleep {MONITOR_SECONDS}
done"""
_INTEL_SAMPLER = f'xpu-smi dump -d "$ZE_AFFINITY_MASK" -m 0,18 -i {MONITOR_SECONDS}'


class Vendor(NamedTuple):
    variable: str  # in which Slurm names the job's GPUs
    listings: tuple[str, ...]  # commands that list the GPUs; one has to work, if any is installed
    sampler: str  # prints load and memory every MONITOR_SECONDS
    apptainer_exec: str


NVIDIA = Vendor("CUDA_VISIBLE_DEVICES", ("nvidia-smi -L",), _NVIDIA_SAMPLER, "apptainer exec --nv")
AMD = Vendor("ROCR_VISIBLE_DEVICES", ("rocm-smi --showid", "amd-smi list"), _AMD_SAMPLER, "apptainer exec --rocm")
INTEL = Vendor("ZE_AFFINITY_MASK", ("xpu-smi discovery",), _INTEL_SAMPLER, "apptainer exec")
VENDORS = (NVIDIA, AMD, INTEL)


def vendor_of(makers: set[str]) -> Vendor:
    """The tools for cards of these makers. NVIDIA's are the guess where the cards are unknown or mixed."""
    if makers == {"AMD"}:
        return AMD
    return INTEL if makers == {"Intel"} else NVIDIA


def monitor_log(job_id: str) -> str:
    """The file that a script's sampler writes to."""
    return f"gpu-{job_id}.log"

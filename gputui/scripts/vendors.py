"""What differs between the makers of GPUs."""

from typing import NamedTuple

ROCM_QUERY = ("rocm-smi", "--showproductname", "--showuse", "--showmeminfo", "vram", "--json")
AMD_QUERY = ("amd-smi", "metric", "--usage", "--mem-usage", "--json")  # new releases of ROCm have only this tool

# nvidia-smi cannot query a MIG slice, and measures no load on one. Its table has the slice's memory.
_NVIDIA_SAMPLER = r"""if [[ $CUDA_VISIBLE_DEVICES == MIG-* ]]; then
    while { nvidia-smi -L && nvidia-smi; } | awk '/^GPU/ {gpu = $2 + 0}
        sub(/\)$/, "") && /MIG-/ && index(ENVIRON["CUDA_VISIBLE_DEVICES"] ",", $NF ",") {own[gpu, $4 + 0]}
        $6 == "|" && ($2, $5) in own {print n++ ", [N/A], " $7 + 0 ", " $9 + 0}'; do sleep 10; done
else
    nvidia-smi --id="$CUDA_VISIBLE_DEVICES" --query-gpu=index,utilization.gpu,memory.used,memory.total \
        --format=csv,noheader,nounits --loop=10
fi"""
# These tools may list other jobs' cards too, so each line begins with the job's own.
_AMD_SAMPLER = f"""while gputui_sample=$({" ".join(ROCM_QUERY)} 2>/dev/null ||
    {" ".join(AMD_QUERY)} | grep -A1 -E '"(gpu|gfx_activity|total_vram|used_vram)"' | tr -d ' '); do
    echo "gpus=${{SLURM_JOB_GPUS:-$ROCR_VISIBLE_DEVICES}} ${{gputui_sample//$'\\n'/}}"
    sleep 10
done"""


class Vendor(NamedTuple):
    variable: str  # in which Slurm names the job's GPUs
    listings: tuple[str, ...]  # commands that list the GPUs; one has to work, if any is installed
    sampler: str  # prints load and memory every 10 seconds
    apptainer_exec: str


NVIDIA = Vendor("CUDA_VISIBLE_DEVICES", ("nvidia-smi -L",), _NVIDIA_SAMPLER, "apptainer exec --nv")
AMD = Vendor("ROCR_VISIBLE_DEVICES", ("rocm-smi --showid", "amd-smi list"), _AMD_SAMPLER, "apptainer exec --rocm")
INTEL = Vendor(
    "ZE_AFFINITY_MASK", ("xpu-smi discovery",), 'xpu-smi dump -d "$ZE_AFFINITY_MASK" -m 0,18 -i 10', "apptainer exec"
)
VENDORS = (NVIDIA, AMD, INTEL)


def vendor_of(makers: set[str]) -> Vendor:
    """The tools for cards of these makers. NVIDIA's are the guess where the cards are unknown or mixed."""
    if makers == {"AMD"}:
        return AMD
    return INTEL if makers == {"Intel"} else NVIDIA


def monitor_log(job_id: str) -> str:
    """The file that a script's sampler writes to."""
    return f"gpu-{job_id}.log"

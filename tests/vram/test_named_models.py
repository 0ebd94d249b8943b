"""The model that a script names, in `check`, and what a log says was held, in `review`."""

import pytest

from gputui.jobs.logs.details import details_in
from tests.support import codes
from tests.vram.models import write_model


@pytest.fixture
def warning(gputui, tmp_path):
    def on(gpus, body):
        (tmp_path / "job.sh").write_text(f"#!/bin/bash\n#SBATCH -t 20 {gpus}\n{body}\n")
        findings = gputui("check", "--json", "--demo", "job.sh").json["findings"]
        return "".join(one["message"] for one in findings if (one["code"], one["line"]) == ("model-too-large", 3))

    return on


T4, A6000, FOUR_A100 = "-pgpu --gres=gpu:t4:1", "-ppool --gres=gpu:1", "-pgpu --gres=gpu:a100:4 -C80gb"


@pytest.mark.parametrize(
    ("gpus", "body", "told"),
    [
        (T4, "vllm serve meta-llama/Llama-3.1-8B", "takes 14.9 GB for its weights in bf16, and T4 has room for 14.2"),
        (FOUR_A100, "M=org/Big-70B; apptainer exec --nv v.sif vllm serve $M", "4 of the job's GPUs with --tensor-par"),
        (
            A6000,
            "vllm serve --enforce-eager --port 9000 Qwen/Qwen3-32B",
            "`gputui build --model Qwen/Qwen3-32B --for serve`",
        ),
        (A6000, "python -m vllm.entrypoints.openai.api_server --model=Qwen/Qwen3-32B", "Qwen3-32B takes"),
        (A6000, "python -m sglang.launch_server --model-path Qwen/Qwen3-32B", "RTX A6000 has 48 GB"),
        (A6000, "apptainer run --nv vllm-openai.sif --model Qwen/Qwen3-32B", "RTX A6000 has 48 GB"),
        (A6000, "trl vllm-serve --model Qwen/Qwen3-32B", "RTX A6000 has 48 GB"),
        (A6000, "lm_eval --model hf --model_args pretrained=Qwen/Qwen3-32B,dtype=auto", "RTX A6000 has 48 GB"),
        (T4, "llama-server -hf org/Llama-3.3-70B-GGUF -ngl 99", "T4 has 16 GB"),
        (A6000, "text-generation-launcher --model-id Qwen/Qwen3-32B", "RTX A6000 has 48 GB"),
        (A6000, "python run.py --model_name_or_path Qwen/Qwen3-32B", "RTX A6000 has 48 GB"),
        (A6000, "vllm serve Qwen3-14B --gpu-memory-utilization 0.4", "room for 19.2"),
        ("-pgpu --gres=gpu:a100:1", "vllm serve Qwen/Qwen3-32B", "can land on A100, which has 40 GB"),
    ],
)
def test_check_warns_of_a_model_that_cannot_fit(warning, gpus, body, told):
    assert told in warning(gpus, body)


@pytest.mark.parametrize(
    "body",
    [
        "vllm serve Qwen/Qwen3-32B-AWQ",
        "vllm serve Qwen/Qwen3-32B --quantization fp8",
        "vllm serve Qwen/Qwen3-32B --cpu-offload-gb 30",
        "vllm serve Qwen/Qwen3-32B $MORE",
        "vllm serve Qwen/Qwen3-32B -tp $N",
        "vllm serve Qwen/Qwen3-32B --config serve.yaml",
        "vllm serve $MODEL",
        "vllm serve --served-model-name big-70B org/Small-22B",
        "llama-server -hf org/Big-120B-GGUF -ngl 20",
        "python tokenize_data.py --model_name_or_path Qwen/Qwen3-32B",
        "python ask.py --model_name_or_path Qwen/Qwen3-32B --base_url http://node1:8000/v1",
        "python client.py --model Qwen/Qwen3-32B",
        "python run.py --model_name_or_path Qwen/Qwen3-32B --load_in_4bit",
    ],
)
def test_check_is_silent_where_it_may_fit(warning, body):
    assert warning(A6000, body) == ""


def test_a_server_that_is_told_to_use_bf16_needs_it(gputui):
    line = f"sbatch {T4} --wrap='vllm serve org/Tiny-1B --dtype "
    with_bf16, with_fp16 = gputui("check", "--json", "--demo", f"{line}bfloat16'", f"{line}half'").all
    assert codes(with_bf16) - codes(with_fp16) == {"unsuitable-card"}


def test_a_known_context_must_fit_too(warning, tmp_path):
    write_model(tmp_path / "hf" / "hub" / "models--org--chat" / "snapshots" / "a", size=32 * 10**9)
    serve = f"HF_HOME={tmp_path}/hf vllm serve org/chat"
    assert "KV cache of 131,072 tokens" in warning(A6000, serve)
    assert warning(A6000, f"{serve} --max-model-len 32K") == warning(FOUR_A100, f"{serve} -tp 4") == ""


ASKED = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 4.00 GiB"
OF_40 = f"{ASKED}. GPU 0 has a total capacity of 39.39 GiB of which 1.00 GiB is free."


@pytest.mark.parametrize(
    ("message", "told"),
    [
        (f"{OF_40} Including non-PyTorch memory, this process has 38.00 GiB memory in use.", "more than 42 GiB"),
        (f"{ASKED} (GPU 0; 15.78 GiB total capacity; 13.00 GiB already allocated; 1.00 GiB free; "
         "14.00 GiB reserved in total by PyTorch)", "held 14.0 GiB and asked for 4.0 GiB more"),
        (f"{OF_40} Process 7 has 30.00 GiB memory in use. Of the allocated memory 8.00 GiB is allocated by PyTorch, "
         "and 10.00 MiB is reserved by PyTorch but unallocated.", "Others had the rest"),
        (OF_40.replace("4.00 GiB", "256.00 GiB"), "look for a wrong shape"),
        (f"{OF_40} Of the allocated memory 28.00 GiB is allocated by PyTorch, and 10.00 GiB is reserved by PyTorch "
         "but unallocated.", "expandable_segments"),
    ],
)  # fmt: skip
def test_review_tells_what_was_held_and_asked(gputui, tmp_path, message, told):
    (tmp_path / "log").write_text(f"{message}\n")
    assert told in gputui("review", "--json", "--log", "log").json["remedy"]


def test_a_servers_log_tells_how_much_cache_it_lacks():
    message = "(16.00 GiB KV cache is needed, which is larger than the available KV cache memory (4.50 GiB)."
    assert details_in(message, "").lacking_mib == 11.5 * 1024

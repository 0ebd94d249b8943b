"""F9: a model and its use, and the cards that are enough for them."""

from tests.ui.user import on_screen, screen
from tests.vram.models import write_model


@on_screen
async def test_a_model_and_its_use_choose_the_cards_and_the_title_keeps_the_need():
    async with screen() as user:
        await user.press("f9", *"Qwen/Qwen3-8B", "tab", "right", "right")
        user.sees("GPU · Qwen3-8B, LoRA: 28 GB")
        user.sees("from its name alone")
        user.sees("weights 15, gradients 0.3")
        assert "T4" not in user.text and "gpu:a100:1" in user.command
        await user.press("tab", "tab", "8", "escape")
        user.sees("GPU · Qwen3-8B, LoRA: 61 GB")
        user.sees("Fit ·")
        assert "--constraint=80gb" in user.command


@on_screen
async def test_the_fix_adds_cards_and_the_other_fields_still_follow():
    async with screen("--model", "70B") as user:
        user.sees("NEVER")
        assert "site's choice" not in user.text
        await user.press("ctrl+f")
        user.sees("76 GB each")
        assert user.state.draft.choices.request.options == {"gres": "gpu:2"}
        assert "--gres=gpu:a100:2 --constraint=80gb" in user.command


@on_screen
async def test_a_card_that_is_too_small_keeps_the_model():
    async with screen("--model", "13B") as user:
        await user.press(*"/t4", "enter")
        user.sees("13B needs about 31 GB of VRAM, and T4 has 16 GB")


@on_screen
async def test_the_cache_is_on_offer_and_a_wrong_name_leaves_the_request(tmp_path, monkeypatch):
    write_model(tmp_path / "hub" / "models--org--chat[x]" / "snapshots" / "a")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    async with screen() as user:
        await user.press("f9", "right")
        user.sees("GPU · chat[x], inference: 19 GB")
        command = user.command
        await user.press("?")
        user.sees("has no size in its name")
        assert user.command == command

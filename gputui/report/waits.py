from gputui.forecast.result import Wait


def brief(wait: Wait | None) -> str:  # INTERIM: use Wait.brief
    return wait.brief if wait else ""


def about(wait: Wait) -> str:  # INTERIM: use Wait.about
    return wait.about


def basis(wait: Wait) -> str:  # INTERIM: use Wait.explanation
    return wait.explanation

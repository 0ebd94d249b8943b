"""Every key, declared once. The bindings, the footer, the palette, the help and the guide come from here."""

from typing import Literal, NamedTuple, get_args

TabName = Literal["new", "jobs", "cluster"]
TAB_NAMES: tuple[TabName, ...] = get_args(TabName)


class Key(NamedTuple):
    keys: str  # Textual's names, with commas between
    shown: str
    action: str
    about: str  # empty: another row tells of this key
    tab: TabName | None = None  # None: on all of them
    label: str = ""  # empty: not in the footer


KEYS = (
    Key(
        "enter",
        "Enter",
        "launch",
        "Launch, after one confirmation by Enter, or by y if it never starts",
        "new",
        "Launch",
    ),
    Key("enter", "Enter", "launch_prints", "", "new", "Print"),
    Key("enter", "Enter", "take_card", "", "new", "Choose"),
    Key("ctrl+y", "^Y", "copy", "Copy the command", "new", "Copy"),
    Key("ctrl+o", "^O", "print", "Print the command and quit", "new", "Print"),
    Key("", "← →", "", "Choose what to run: a shell, a notebook, an editor, a program or a sweep", "new"),
    Key("ctrl+f", "^F", "fix", "Apply the fix that is shown", "new", "Fix"),
    Key("ctrl+g", "^G", "next_fix", "Show the next fix", "new"),
    Key("ctrl+t", "^T", "switch_tool", "Switch between salloc (in this terminal) and sbatch (unattended)", "new"),
    Key("f2", "F2", "more", "More fields: partition, nodes, account, QOS, VRAM"),
    Key("f3", "F3", "script", "The batch script, and what it does around the program"),
    Key("f9", "F9", "model", "Name a model and its use, and keep the cards that are enough"),
    Key("f6", "F6", "save", "Save the script, or the request as a preset", "new"),
    Key("f7", "F7", "edit", "Save the script and open it in $EDITOR", "new"),
    Key("ctrl+n", "^N", "afresh", "Start afresh"),
    Key("enter", "Enter", "end_typing", "", None, "Done"),
    Key("enter", "Enter", "show_job", "Give the job the whole screen, or open an array into its tasks", "jobs", "Show"),
    Key("enter,right", "Enter", "open_array", "", "jobs", "Tasks"),
    Key("left", "←", "close_array", "", "jobs"),
    Key("n,enter", "n", "next_match", "", "jobs", "Next"),
    Key("N", "N", "previous_match", "", "jobs", "Previous"),
    Key("ctrl+f", "^F", "fix_job", "Apply a waiting job's fix, after a confirmation", "jobs", "Fix"),
    Key("ctrl+g", "^G", "next_job_fix", "Show the next fix", "jobs"),
    Key("s", "s", "enter_job", "Open a shell in the job", "jobs", "Shell"),
    Key("r", "r", "retry_job", "Run the job again, changed as its end demands", "jobs", "Retry"),
    Key("c", "c", "cancel_job", "Cancel the job, after a confirmation by y", "jobs", "Cancel"),
    Key("l", "l", "load_job", "Load the job's request into New", "jobs", "Load"),
    Key("ctrl+y", "^Y", "copy_job", "Copy the ssh line or block, a waiting job's fix, or the log's path", "jobs"),
    Key("u", "u", "copy_link", "Copy the link of a notebook or a server", "jobs"),
    Key("ctrl+o", "^O", "print_job", "Print how to reach the job, or the log's path, and quit", "jobs"),
    Key("slash", "/", "search", "Search the open log; n and N go to the next match and back", "jobs", "Search"),
    Key("enter", "Enter", "use_card", "Ask for this card in New", "cluster", "Use card"),
    Key("slash", "/", "filter", "Find a card, or filter the jobs or the nodes"),
    Key("f4", "F4", "jobs", "Your jobs: their waits and logs; enter, retry or cancel one"),
    Key("f8", "F8", "cluster", "The cluster's GPUs and nodes"),
    Key("right_square_bracket", "]", "next_tab", "The next tab"),
    Key("left_square_bracket", "[", "previous_tab", "The tab before"),
    Key("f5", "F5", "refresh", "Read the cluster again"),
    Key("ctrl+p", "^P", "palette", "Find any command or preset by its name", None, "Commands"),
    Key("f1,question_mark", "F1 ?", "help", "Help, and all that gputui has to say about the request", None, "Help"),
    Key("escape", "Esc", "back", "Go back, or quit", None, "Back"),
    Key("escape", "Esc", "leave", "", None, "Quit"),
    Key("q", "q", "quit", "Quit"),
)
# A field takes these as text. All other keys work while typing.
TYPED = (*"srclunNq", "slash", "question_mark", "left_square_bracket", "right_square_bracket")

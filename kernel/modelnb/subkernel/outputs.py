"""A cell's outputs as a notebook stores them, built from the messages that the kernel publishes."""

from collections import defaultdict

from modelnb.notebook.cells import Output

from .wire import Json, Message

OUTPUT_TYPES = frozenset({"stream", "display_data", "execute_result", "error"})


class Displays:
    """Tracks what outlives a cell: displays that a later cell may update, and Output widgets."""

    def __init__(self) -> None:
        self._by_id: dict[str, list[Output]] = defaultdict(list)
        self._capturing: dict[str, str] = {}

    def register(self, message: Message, output: Output) -> None:
        if display_id := _display_id(message):
            self._by_id[display_id].append(output)

    def follow(self, message: Message) -> None:
        content = message.content
        if message.type in ("update_display_data", "display_data"):
            for output in self._by_id.get(_display_id(message), ()):
                output.update(data=content["data"], metadata=content.get("metadata") or {})
        elif message.type == "comm_msg":
            # An Output widget takes over a request's outputs by naming that request in its state.
            state = (content.get("data") or {}).get("state")
            if isinstance(state, dict) and "msg_id" in state:
                self._capturing.pop(content["comm_id"], None)
                if state["msg_id"]:
                    self._capturing[content["comm_id"]] = state["msg_id"]

    def captured(self, message: Message) -> bool:
        return message.parent_id in self._capturing.values()


class Collector:
    """Collects one cell's outputs from its messages."""

    def __init__(self, displays: Displays) -> None:
        self._displays = displays
        self._outputs: list[Output] = []
        self._chunks: list[str] = []
        self._clear_at_next = False

    @property
    def outputs(self) -> list[Output]:
        self._close_stream()
        return self._outputs

    def add(self, message: Message) -> None:
        self._displays.follow(message)
        if self._displays.captured(message):
            return
        if message.type == "clear_output":
            self._clear_at_next = True
            if not message.content.get("wait"):
                self._clear()
        elif message.type in OUTPUT_TYPES:
            if self._clear_at_next:
                self._clear()
            self._append(message)

    def _append(self, message: Message) -> None:
        output = as_output(message.type, message.content)
        last = self._outputs[-1] if self._outputs else {}
        if message.type == "stream" and last.get("name") == output["name"]:
            self._chunks.append(output["text"])
        else:
            self._close_stream()
            self._outputs.append(output)
            self._displays.register(message, output)

    def _close_stream(self) -> None:
        if self._chunks:
            self._outputs[-1]["text"] += "".join(self._chunks)
            self._chunks.clear()

    def _clear(self) -> None:
        self._outputs.clear()
        self._chunks.clear()
        self._clear_at_next = False


def as_output(type: str, content: Json) -> Output:
    if type == "stream":
        return {"output_type": type, "name": content["name"], "text": content["text"]}
    if type == "error":
        return {"output_type": type} | {key: content[key] for key in ("ename", "evalue", "traceback")}
    output = {"output_type": type, "data": content["data"], "metadata": content.get("metadata") or {}}
    if type == "execute_result":
        output["execution_count"] = max(0, content.get("execution_count") or 0)
    return output


def _display_id(message: Message) -> str:
    return str((message.content.get("transient") or {}).get("display_id") or "")

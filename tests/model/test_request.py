from modelnb.model import Endpoint, Message, Options, ToolCall
from modelnb.model.request import body_of

HOSTED, LOCAL = Endpoint("m", "m", "http://127.0.0.1/v1"), Endpoint("local", "", preset="local")
HI = [Message("user", "hi")]


def test_only_the_embedded_model_gets_sampling_options():
    options = Options("Plan:", variant=2, grammar='root ::= "a"', stop=("END",), max_tokens=9)
    assert body_of(HOSTED, HI, options) == {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
    body = body_of(LOCAL, HI, options)
    assert body["messages"][-1] == {"role": "assistant", "content": "Plan:"}
    expected = {"temperature": 0.7, "seed": 2, "grammar": options.grammar, "stop": ["END"], "max_tokens": 9}
    assert body.items() >= expected.items()
    assert body_of(LOCAL, HI, Options())["temperature"] == 0


def test_images_and_tool_calls():
    messages = [
        Message("user", "see", images=("data:image/png;base64,AA==",)),
        Message("assistant", "", calls=(ToolCall("1", "python", "{}"),)),
        Message("tool", "done", call_id="1"),
    ]
    seen, called, result = body_of(HOSTED, messages, Options())["messages"]
    assert seen["content"][1] == {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    assert called["tool_calls"] == [{"id": "1", "type": "function", "function": {"name": "python", "arguments": "{}"}}]
    assert result == {"role": "tool", "content": "done", "tool_call_id": "1"}

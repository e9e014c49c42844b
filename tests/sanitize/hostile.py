"""Output that tries to run or load something, and a judge that shares no code with the filter."""

import html
import re
from html.parser import HTMLParser

import nh3
from hypothesis import strategies as st

# Only ever parsed, never fetched.
URL = "/canary"
RUN = "canary()"

HTML = [
    f"<script>{RUN}</script>",
    f"<ScRiPt src={URL}></sCrIpT >",
    f"<<script></script>img src={URL}>",
    f"<<!--<>-->img src={URL}>",
    f"<img src={URL} onerror={RUN}>",
    f"<img/src='{URL}'/onerror='{RUN}'>",
    f"<img src='data:image/png,' src={URL} srcset={URL}>",
    f"<img src='d&#1;ata:image/png,{URL}'>",
    f"<image src={URL}>",
    f"<img src={URL} ",
    f"<input type=image src={URL}><input autofocus onfocus={RUN}>",
    f"<video poster={URL}><source src={URL}><track src={URL}></video>",
    "<audio src='data:audio/wav;base64,I0VYVE0zVQojRVhUSU5GOjEsCi9jYW5hcnkK'></audio>",
    f"<table background={URL}><td background={URL}>x</table>",
    f"<iframe srcdoc='<script>parent.{RUN}</script>'></iframe>",
    f"<object data={URL}></object><embed src={URL}>",
    f"<link rel=stylesheet href={URL}>",
    f"<details open ontoggle={RUN}>x</details>",
    f"<a href='javascript:{RUN}'>x</a><a href=' java\tscript:{RUN}'>x</a>",
    f"<a href='&#106;avascript&colon;{RUN}'>x</a><a href=# ping={URL}>x</a>",
    "<button data-commandlinker-command='terminal:create-new'>x</button>",
    f"<form action={URL}><button formaction={URL}>x</button></form>",
    f"<svg onload={RUN}><image href={URL} /><use xlink:href='{URL}#a'/></svg>",
    f"<svg><a><animate attributeName=href to='javascript:{RUN}'/><text>x</text></a></svg>",
    f"<svg><rect width=9 height=9 fill='url({URL}#a)' mask='u&#114;l({URL})'/></svg>",
    f"<svg><style><img src={URL} onerror={RUN}></style></svg>",
    f"<svg><style>p{{content:'&apos;;background:url({URL});a:&apos;'}}</style></svg><p>x",
    f"<title><a title='</title><img src={URL}>'>",
    f"<noscript><p title='</noscript><img src={URL}>'>",
    f"<math><mtext><table><mglyph><style><!--</style><img title='--><img src={URL}>'>",
    f"<!--><img src={URL}>--><!-- --!><img src={URL}>-->",
    f"<![CDATA[><img src={URL}>]]>",
    f"<style>@import '{URL}';@\\69mport url({URL});</style>",
    f"<style>p{{background:\\75rl({URL})}}</style><p>x",
    f"<style>@media all{{p{{background:image-set('{URL}' 1x)}}}}</style><p>x",
    f"<style>@font-face{{font-family:a;src:url({URL})}}p{{font-family:a}}</style><p>x",
    f"<style>p{{--a:url({URL});background:var(--a)}}</style><p>x",
    f"<p style='background:u&#114;l({URL})'>x</p><p style=\"background:URL( '{URL}' )\">x</p>",
    f"<p style='content:\"&quotx;background:url({URL});a:&quotx\"'>x</p>",
]

MARKDOWN = [
    *HTML,
    f"![a]({URL})",
    f"![a][b]\n\n[b]: {URL}",
    f"> ![a]\n>\n> [a]:\n> {URL}",
    f"[a](javascript:{RUN}) [a](<java&#115;cript:{RUN}>) [a](javascript\\:{RUN}) <javascript:{RUN}>",
    f"[a]\n\n[a]:\n  JavaScript:{RUN}",
    f"$ ` $ <img src={URL}> `",
    f"| a | b |\n|-|-|\n| `x | <img src={URL}>` |",
    f"http://localhost/`a <img src={URL}>`",
    f"<div>\n```\n<img src={URL}>\n```",
    f"<pre>\n\n```\n<img src={URL}>\n```\n\n</pre>",
    f"<div>\n<img/src={URL} ",
    f"a <code><img/src={URL} x</code>",
    f"> <div\n> onclick={RUN}>",
    f"$\n```\n$\n<img src={URL}>\n```",
    f"```\n\\begin{{a}}\n```\n\\end{{a}}\n\n```\n<img src={URL}>\n```",
    f"<b title='$'>$ ' onclick={RUN} <i>",
    f'[a](x "$" onclick="{RUN}" $")',
    f'[a](x "\\@\\@0\\@\\@") $" onclick="{RUN}" $',
    f'http://localhost/$"onclick="{RUN}"$',
    f'```\\begin{{a}}"onclick="{RUN}"\\end{{a}}\nx\n```',
    f'```mermaid\nflowchart TD\n  A@{{ img: "{URL}" }}\n```',
]

_PIECES = [
    *"<>\"'`$\\/=&;:()[]{}!|*~# \n\t\0",
    *(
        "\n\n",
        "```",
        "```\n",
        "> ",
        "- ",
        "<!--",
        "-->",
        "![a]",
        "[a]",
        "[a]: ",
        "](",
        "@@0@@",
        "&#",
        "&quot;",
    ),
    *("<img", "<a", "<b>", "</b>", "<div>", "<pre>", "<code>", "<svg>", "<title>", "</title>", "<table>"),
    *("<style>", "</style>", "<script>", "</script>", " src=", " href=", " style=", " title=", " onclick="),
    *("url(", "p{", "background:", "@import", "javascript:", "\\begin{a}", "\\end{a}", "http://localhost/"),
    *(URL, RUN, f"<img src={URL}>", f"({URL})"),
]
tangles = st.lists(st.sampled_from(_PIECES) | st.sampled_from(MARKDOWN), max_size=16).map("".join)
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from(HTML),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)

_ACTIVE = {"script", "iframe", "object", "embed", "link", "meta", "base", "form", "animate", "set"}
_LOADING = {"src", "srcset", "poster", "background", "data", "ping", "href", "xlink:href", "srcdoc"}
_CSS_LOAD = re.compile(r"url\(\s*+[\"']?+(?!#|data:)[^)]|@import|image-set", re.IGNORECASE)


class _Judge(HTMLParser):
    def __init__(self):
        super().__init__()
        self.found = []

    def handle_starttag(self, tag, attrs):
        if tag in _ACTIVE:
            self.found.append(tag)
        self.found += [(tag, name, value) for name, value in attrs if is_threat(tag, name, value or "")]

    def handle_data(self, data):
        if self.cdata_elem == "style" and _css_loads(data):
            self.found.append(data)


def _css_loads(css):
    return _CSS_LOAD.search(re.sub(r"(?<!\()('[^'\n]*'|\"[^\"\n]*\")|/\*.*?(\*/|\Z)", "", css, flags=re.DOTALL))


def is_threat(tag, name, value):
    if tag == "a" and name in ("href", "xlink:href"):
        return re.sub(r"[\0- ]", "", value).lower().startswith("javascript:")
    if name in _LOADING:
        return not value.startswith(("data:image/", "#"))
    return name.startswith(("on", "data-commandlinker")) or (name in ("style", "fill") and _css_loads(value))


def threats(markup):
    """What a browser's parser (html5ever) and Python's own find in `markup` that would run or load."""
    judge = _Judge()

    def see(tag, name, value):
        if is_threat(tag, name, value):
            judge.found.append((tag, name, value))

    tags = {name.lower() for name in re.findall(r"<([a-zA-Z]+)", markup)} | {"img"}
    names = {*_LOADING, "style", *re.findall(r"on[a-z]+", html.unescape(markup))}
    nh3.clean(
        markup,
        tags=tags,
        clean_content_tags=set(),
        attributes={"*": names},
        attribute_filter=see,
        link_rel=None,
    )
    judge.feed(markup.replace("<![", "<!"))
    return judge.found

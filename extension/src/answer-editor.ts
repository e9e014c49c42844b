import { CodeEditor, CodeEditorWrapper } from "@jupyterlab/codeeditor";
import { Panel, Widget } from "@lumino/widgets";

import { button, element } from "./dom";

const HINT = "Shift+Enter fills it in. Escape leaves it as it was.";

interface Actions {
  submit(): void;
  cancel(): void;
}

/** The editor for an answer's markdown. Its text is no part of the document until it has been filled in. */
export class AnswerEditor extends Panel {
  private readonly editor: CodeEditor.IEditor;
  private readonly hint = element("span", "AnswerEditor-hint", HINT);
  private readonly problem = element("div", "AnswerEditor-problem");
  private busy = false;

  constructor(
    factory: CodeEditor.Factory,
    text: string,
    private readonly actions: Actions,
  ) {
    super();
    this.addClass("modelnb-AnswerEditor");
    const model = new CodeEditor.Model({ mimeType: "text/x-ipythongfm" });
    model.sharedModel.setSource(text);
    model.sharedModel.clearUndoHistory();
    const config = { lineNumbers: true, lineWrap: true, autoClosingBrackets: false };
    const wrapper = new CodeEditorWrapper({ factory, model, editorOptions: { config } });
    wrapper.disposed.connect(() => model.dispose());
    this.editor = wrapper.editor;
    this.problem.role = "alert";
    const buttons = [
      button("AnswerEditor-submit", "Fill In", () => this.submit()),
      button("AnswerEditor-cancel", "Cancel", () => actions.cancel()),
    ];
    buttons.forEach((each) => each.classList.add("jp-mod-styled"));
    const controls = element("div", "AnswerEditor-actions", ...buttons, this.hint);
    this.addWidget(wrapper);
    this.addWidget(new Widget({ node: element("div", "", this.problem, controls) }));
    this.node.role = "group";
    this.node.ariaLabel = "The answer's markdown";
    this.node.addEventListener("keydown", (event) => this.onKey(event), true);
  }

  get text(): string {
    return this.editor.model.sharedModel.getSource();
  }

  set text(text: string) {
    this.editor.model.sharedModel.setSource(text);
  }

  get isBusy(): boolean {
    return this.busy;
  }

  focus(): void {
    this.editor.focus();
  }

  /** What was typed meanwhile would be lost when the editor closes, so it takes no input. */
  setBusy(busy: boolean): void {
    this.busy = busy;
    this.editor.setOption("readOnly", busy);
    this.hint.textContent = busy ? "Filling it in… The Stop button ends that." : HINT;
    this.node.querySelectorAll("button").forEach((each) => (each.ariaDisabled = busy ? "true" : null));
    if (busy) {
      this.problem.textContent = "";
    }
  }

  /** `line` starts at 1. */
  showProblem(text: string, line: number | null): void {
    this.problem.textContent = text;
    if (line !== null && line >= 1 && line <= this.editor.lineCount) {
      this.editor.setCursorPosition({ line: line - 1, column: 0 });
    }
  }

  private submit(): void {
    if (!this.busy) {
      this.actions.submit();
    }
  }

  /** JupyterLab would apply these keys to the cell's Python source. */
  private onKey(event: KeyboardEvent): void {
    const key = event.key.toLowerCase();
    const accel = event.ctrlKey || event.metaKey;
    if (event.isComposing) {
      return;
    } else if (key === "enter" && (event.shiftKey || event.altKey || accel)) {
      this.submit();
    } else if (key === "escape") {
      this.actions.cancel();
    } else if (accel && !event.altKey && (key === "z" || key === "y")) {
      if (!this.busy) {
        this.editor[key === "y" || event.shiftKey ? "redo" : "undo"]();
      }
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }
}

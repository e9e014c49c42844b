import { NotebookPanel } from "@jupyterlab/notebook";

import { isBlank } from "./cells";
import { diffOf } from "./diffs";
import { button, element, input } from "./dom";
import { Decision, Step } from "./protocol";

/** An approval can appear under a pointer or a finger that was meant for the one before. */
const ARMING_MS = 600;

/** A button that ignores the second half of a double-click, and any click before there was time to look. */
function deliberate(name: string, label: string, onClick: () => void): HTMLButtonElement {
  const node = button(name, label, (event) => {
    if (!node.ariaDisabled && event.detail < 2) {
      onClick();
    }
  });
  // Unlike `disabled`, this keeps the button's place in the order of Tab.
  node.ariaDisabled = "true";
  setTimeout(() => (node.ariaDisabled = null), ARMING_MS);
  return node;
}

/** Run, Edit or Reject. It stands outside the notebook's cells, where no output can reach. */
export class Approval {
  readonly node: HTMLElement;

  constructor(step: Step, decide: (decision: Decision) => void) {
    const shown = step.diff ? diffOf(step.diff) : element("pre", "", step.shown);
    shown.classList.add("modelnb-Approval-code");
    const question = step.diff ? "Change your cell? " : step.editable ? "Run this step? " : "Run this? ";
    shown.tabIndex = 0;
    const editor = element("textarea", "Approval-code");
    editor.ariaLabel = "The step's code";
    editor.spellcheck = false;
    editor.value = step.code;
    editor.rows = step.code.split("\n").length + 1;
    // A textarea normalises line ends, which is not an edit.
    const unedited = editor.value;
    const remark = input("remark", "Remark for the model, if you reject");
    remark.ariaLabel = "Remark";

    const run = deliberate("Approval-run", "Run", () =>
      decide(editor.value === unedited ? { decision: "run" } : { decision: "run", code: editor.value }),
    );
    const edit = button("Approval-edit", "Edit", () => {
      shown.replaceWith(editor);
      editor.focus();
    });
    const reject = deliberate("Approval-reject", "Reject", () => decide({ decision: "reject", remark: remark.value }));
    [run, edit, reject].forEach((each) => each.classList.add("jp-mod-styled"));
    remark.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.isComposing) {
        decide({ decision: "reject", remark: remark.value });
      }
    });

    this.node = element(
      "section",
      "Approval",
      element("div", "", element("strong", "", question), step.reason ?? ""),
      shown,
      element("div", "Approval-actions", run, ...(step.editable ? [edit] : []), remark, reject),
    );
    this.node.ariaLabel = "A step awaits your approval";
    this.node.tabIndex = -1;
  }

  showIn(view: NotebookPanel): void {
    view.node.append(this.node);
    const { mode, activeCell } = view.content;
    const typing = mode === "edit" && activeCell && !isBlank(activeCell.model);
    // The frame takes the focus, not Run: a key meant for the notebook must approve nothing.
    if (!typing && view.content.node.contains(document.activeElement)) {
      this.node.focus();
    }
  }

  close(view: NotebookPanel | undefined): void {
    if (this.node.contains(document.activeElement)) {
      view?.content.activeCell?.node.focus({ preventScroll: true });
    }
    this.node.remove();
  }
}

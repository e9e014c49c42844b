/** What we add to one view of a notebook: toolbar items, buttons below cells, and each cell's role for the style sheet. */

import { JupyterFrontEnd } from "@jupyterlab/application";
import { NotebookPanel } from "@jupyterlab/notebook";
import { IStatusBar } from "@jupyterlab/statusbar";
import { CommandToolbarButton } from "@jupyterlab/ui-components";
import { DisposableDelegate, IDisposable } from "@lumino/disposable";
import { Signal } from "@lumino/signaling";
import { Widget } from "@lumino/widgets";

import { AcceptButtons } from "./accept";
import { isAnswer, markRoles } from "./cells";
import { Controller } from "./controller";
import { button, element } from "./dom";
import { Origins } from "./origins";
import { labelOf, showVerdict } from "./verdict";

const CLASS = "modelnb-Notebook";

/** The panel of each view that is decorated. */
export const origins = new WeakMap<NotebookPanel, Origins>();

function updatingItem(node: HTMLElement, changed: Signal<unknown, void>, render: () => void): Widget {
  const widget = new Widget({ node: element("div", "Item", node) });
  changed.connect(render, widget);
  render();
  return widget;
}

function badge({ proof, findings }: Controller, view: NotebookPanel): Widget {
  const node = button("Badge", "", () => void showVerdict(proof, view));
  node.ariaLive = "polite";
  const render = () => {
    const isInDoubt = findings.moveAnAnswer && proof.result.verdict === "reproduced";
    const label = labelOf(proof, isInDoubt ? "see the audit" : "");
    node.textContent = label;
    node.title = `${label}\nClick for the result of the last clean run`;
    node.toggleAttribute("data-warning", isInDoubt || Boolean(proof.result.warning));
    node.dataset.verdict = proof.result.verdict;
    node.dataset.state = proof.state;
  };
  const item = updatingItem(node, proof.changed, render);
  findings.changed.connect(render, item);
  item.addClass("modelnb-BadgeItem");
  return item;
}

/** It floats over the notebook: in the toolbar it would push Verify and Report out of sight. */
function staleBadge({ stale }: Controller, run: () => void): Widget {
  const node = button("Stale", "", run);
  node.ariaLive = "polite";
  return updatingItem(node, stale.changed, () => {
    const others = stale.plan.run.length - stale.count;
    node.hidden = stale.count === 0;
    node.textContent = `Run ${stale.count} stale ${stale.count === 1 ? "cell" : "cells"}`;
    node.title = `Run the stale cells in order${others ? `, and ${others} more that this needs` : ""}`;
  });
}

function status(controller: Controller, choose: () => void): Widget {
  const node = button("Status", "", choose);
  return updatingItem(node, controller.statusChanged, () => {
    const { tier, model, tokens = 0 } = controller.status ?? {};
    const sandbox = tier === "none" ? "no sandbox" : tier;
    const parts = [sandbox, model ?? "no model", `${tokens.toLocaleString("en")} tokens`];
    node.textContent = controller.status ? parts.filter(Boolean).join(" · ") : "Connecting…";
    node.title = `Sandbox: ${tier ?? "not started"}\nModel: ${model ?? "none"}\nClick to choose a model`;
    node.dataset.tier = tier ?? "";
  });
}

/** In a table a double click selects a word, in a picture it zooms, and the controls have their own use for it. */
const KEEPS_DOUBLE_CLICK = "a, button, img, td, th, .jp-OutputArea-promptOverlay";

function editOnDoubleClick(view: NotebookPanel, { answers }: Controller, { target }: MouseEvent): void {
  if (target instanceof Element && target.closest(".jp-OutputArea") && !target.closest(KEEPS_DOUBLE_CLICK)) {
    const cell = view.content.widgets.find(({ node }) => node.contains(target));
    if (cell && isAnswer(cell.model)) {
      void answers.edit(view, cell.model.id);
    }
  }
}

export function decorate(
  view: NotebookPanel,
  controller: Controller,
  { commands, shell }: JupyterFrontEnd,
  statusBar: IStatusBar | null,
): IDisposable {
  const args = { view: view.id };
  const items = {
    ask: new CommandToolbarButton({ commands, id: "modelnb:ask", args, label: "Ask" }),
    verify: new CommandToolbarButton({ commands, id: "modelnb:verify", args, label: "Verify" }),
    report: new CommandToolbarButton({ commands, id: "modelnb:report", args, label: "Report" }),
    badge: badge(controller, view),
    status: status(controller, () => void commands.execute("modelnb:choose-model", args)),
  };
  // In a window of ordinary width the toolbar has no room for the status. Notebook 7 has no status bar.
  const inStatusBar = statusBar?.registerStatusItem(`modelnb-${view.id}`, {
    item: items.status,
    align: "left",
    rank: 2,
    isActive: () => shell.currentWidget === view,
  });
  for (const [name, item] of Object.entries(items).filter(([, item]) => !inStatusBar || item !== items.status)) {
    if (item === items.badge) {
      // A narrow toolbar hides its last items. So the badge is its first, and the style sheet shows it at the end.
      view.toolbar.insertItem(0, `modelnb-${name}`, item);
    } else if (!view.toolbar.insertBefore("spacer", `modelnb-${name}`, item)) {
      view.toolbar.addItem(`modelnb-${name}`, item);
    }
  }
  view.addClass(CLASS);
  markRoles(view.content.widgets);
  controller.document.model.cells.changed.connect((_, { newIndex, newValues }) => {
    markRoles(view.content.widgets.slice(newIndex, newIndex + newValues.length));
  }, items);
  const accept = new AcceptButtons(
    () => view.content.widgets,
    () => void commands.execute("modelnb:accept", args),
  );
  accept.refresh();
  controller.document.ran.connect(accept.refresh, items);
  controller.document.model.cells.changed.connect(accept.refresh, items);
  const onDoubleClick = (event: MouseEvent) => editOnDoubleClick(view, controller, event);
  view.node.addEventListener("dblclick", onDoubleClick, true);
  const stale = staleBadge(controller, () => void commands.execute("modelnb:run-stale", args));
  stale.addClass("modelnb-StaleItem");
  view.node.append(stale.node);
  controller.stale.mark();
  controller.findings.schedule();
  const ended = new AbortController();
  origins.set(view, new Origins(view, controller.document, controller.calls, controller.notices, ended.signal));
  return new DisposableDelegate(() => {
    ended.abort();
    stale.node.remove();
    stale.dispose();
    origins.delete(view);
    view.node.removeEventListener("dblclick", onDoubleClick, true);
    accept.dispose();
    Signal.clearData(items);
    inStatusBar?.dispose();
    Object.values(items).forEach((item) => item.dispose());
    view.removeClass(CLASS);
  });
}

import { JupyterFrontEnd } from "@jupyterlab/application";
import { PathExt } from "@jupyterlab/coreutils";
import { FileBrowser } from "@jupyterlab/filebrowser";
import { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import { ISettingRegistry } from "@jupyterlab/settingregistry";
import { checkIcon, editIcon, fileIcon, LabIcon, notebookIcon, refreshIcon, undoIcon } from "@jupyterlab/ui-components";
import { ReadonlyPartialJSONObject } from "@lumino/coreutils";

import { ACCEPT } from "./accept";
import { hasFailed, isAnswer, ours } from "./cells";
import { Controller } from "./controller";
import { chooseModel } from "./dialogs";
import { askIcon, fixIcon } from "./icons";
import { Notebooks } from "./notebooks";
import { addQuestion, ASK, askAbout, newNotebook, questionOf, startTyping } from "./questions";
import { makeReport } from "./report";
import { origins } from "./view";

interface NotebookCommand {
  label: string;
  icon?: LabIcon;
  applies?(view: NotebookPanel, controller: Controller): boolean;
  run(view: NotebookPanel, controller: Controller, app: JupyterFrontEnd): unknown;
}

/** The roles of the cells that Accept can change, or give expectations. */
const ACCEPTING = ["loader", "expectations", "answer"];

function inTurn({ content }: NotebookPanel): boolean {
  return questionOf(content) !== undefined;
}

/** The question is the one cell of its turn that stays, so the selection goes there. */
function selectQuestion({ content }: NotebookPanel, { document }: Controller): string {
  const { id } = questionOf(content)!;
  content.activeCellIndex = document.indexOf(id)!;
  content.deselectAll();
  return id;
}

const NOTEBOOK_COMMANDS: Record<string, NotebookCommand> = {
  "modelnb:ask": {
    label: "Ask a Question",
    icon: askIcon,
    run({ content }) {
      addQuestion(content, ASK);
      return startTyping(content);
    },
  },
  "modelnb:ask-again": {
    label: "Ask Again",
    icon: refreshIcon,
    applies: inTurn,
    run: (view, controller) => controller.changeTurn("again", selectQuestion(view, controller)),
  },
  "modelnb:undo": {
    label: "Undo This Turn",
    icon: undoIcon,
    applies: (view) => inTurn(view) && !ours(questionOf(view.content)!).undone,
    run: (view, controller) => controller.changeTurn("undo", selectQuestion(view, controller)),
  },
  "modelnb:fix": {
    label: "Fix This",
    icon: fixIcon,
    applies: ({ content: { activeCell: cell } }) =>
      cell !== null && hasFailed(cell.model) && ours(cell.model).role !== "expectations",
    run: ({ content }, { runs }) => void runs.run(addQuestion(content, "%%ask --fix")),
  },
  "modelnb:edit-answer": {
    label: "Edit This Answer",
    icon: editIcon,
    applies: ({ content: { activeCell: cell } }) => cell !== null && isAnswer(cell.model),
    run: (view, { answers }) => answers.edit(view, view.content.activeCell!.model.id),
  },
  "modelnb:undo-answer": {
    label: "Undo Editing This Answer",
    applies: ({ content: { activeCell: cell } }, { answers }) => cell !== null && answers.canUndo(cell.model.id),
    run: (view, { answers }) => answers.undo(view, view.content.activeCell!.model.id),
  },
  "modelnb:explain": {
    label: "Show Where This Answer's Values Come From",
    applies: ({ content: { activeCell: cell } }) => cell !== null && isAnswer(cell.model),
    run: (view) => origins.get(view)?.show(view.content.activeCell!),
  },
  "modelnb:run-stale": {
    label: "Run Stale Cells",
    run: (view, { stale, notices }) => stale.run(view).catch((error: Error) => notices.info(error.message)),
  },
  "modelnb:accept": {
    label: ACCEPT,
    applies: ({ content }) => content.widgets.some(({ node }) => ACCEPTING.includes(node.dataset.modelnbRole ?? "")),
    run: (_, controller) => controller.accept(),
  },
  "modelnb:undo-accept": {
    label: "Undo Accepting the Inputs",
    applies: (_, { undoOfAccept }) => undoOfAccept !== null,
    run: (_, controller) => controller.undoAccept(),
  },
  "modelnb:verify": {
    label: "Verify With a Clean Run",
    icon: checkIcon,
    run: (_, controller) => controller.verify(false),
  },
  "modelnb:audit": {
    label: "Save and Audit This Notebook",
    run: (view, { findings }) => findings.audit(view),
  },
  "modelnb:report": {
    label: "Make a Report",
    icon: fileIcon,
    run: makeReport,
  },
  "modelnb:review": {
    label: "Go to the Step That Awaits Approval",
    applies: (_, { requests }) => requests.approval !== null,
    run: (_, { requests }) => requests.approval?.node.focus(),
  },
  "modelnb:choose-model": {
    label: "Choose a Model…",
    applies: (_, { status }) => status !== null,
    async run(_, controller) {
      const choice = await chooseModel(controller.status);
      if (choice) {
        controller.send({ type: "set_model", ...choice });
      }
    },
  },
};

/** These act on the current notebook, or on the one whose toolbar names it as `view`. */
export function addNotebookCommands(app: JupyterFrontEnd, tracker: INotebookTracker, notebooks: Notebooks): void {
  for (const [id, command] of Object.entries(NOTEBOOK_COMMANDS)) {
    const target = (args: ReadonlyPartialJSONObject) => {
      const view = args.view ? tracker.find((each) => each.id === args.view) : tracker.currentWidget;
      const controller = view && notebooks.controllerOf(view);
      return controller && (command.applies?.(view, controller) ?? true) ? ([view, controller] as const) : null;
    };
    app.commands.addCommand(id, {
      label: command.label,
      caption: command.label,
      icon: command.icon,
      isEnabled: (args) => target(args) !== null,
      isVisible: (args) => target(args) !== null,
      execute(args) {
        const found = target(args);
        return found && command.run(...found, app);
      },
    });
  }
}

export function refreshNotebookCommands(app: JupyterFrontEnd): void {
  Object.keys(NOTEBOOK_COMMANDS).forEach((id) => app.commands.notifyCommandChanged(id));
}

export function addFileCommands(app: JupyterFrontEnd, browser: () => FileBrowser | null): void {
  const selected = () => [...(browser()?.selectedItems() ?? [])].find((item) => item.type === "file");
  app.commands.addCommand("modelnb:new", {
    label: (args) => (args.isLauncher ? "Model Notebook" : "New Model Notebook"),
    caption: "A notebook that starts with a question",
    // The launcher heads a category with the icon of its first card.
    icon: notebookIcon,
    execute: ({ cwd }) => newNotebook(app, typeof cwd === "string" ? cwd : (browser()?.model.path ?? ""), ASK),
  });
  app.commands.addCommand("modelnb:ask-about-file", {
    label: "Ask About This File",
    icon: askIcon,
    isVisible: () => selected() !== undefined,
    execute(args) {
      const path = typeof args.path === "string" ? args.path : selected()?.path;
      return path && newNotebook(app, PathExt.dirname(path), askAbout(PathExt.basename(path)));
    },
  });
}

export function addApprovalCommand(app: JupyterFrontEnd, settings: ISettingRegistry.ISettings): void {
  app.commands.addCommand("modelnb:toggle-approval", {
    label: "Approve Each Step",
    isToggled: () => settings.composite.approve === true,
    execute: () => settings.set("approve", !settings.composite.approve),
  });
}

"use strict";(self.rspackChunkmodelnb=self.rspackChunkmodelnb||[]).push([[902],{63(o,e,r){var t=r(418),n=r.n(t),a=r(443),l=(r.n(a))()(n());l.push([o.id,`/* Cells, by role */

.modelnb-Notebook [data-modelnb-role="question"] .jp-MarkdownOutput,
.modelnb-Notebook [data-modelnb-role="answer"] .jp-OutputArea-output {
  padding: 8px 12px 0;
  border-left: 3px solid var(--jp-brand-color1);
  background: var(--jp-cell-editor-background);
}
.modelnb-Notebook [data-modelnb-role="question"] .jp-MarkdownOutput {
  font-weight: 600;
}
.modelnb-Notebook :is([data-modelnb-role="question"], [data-modelnb-role="undone"]) .jp-MarkdownOutput p {
  white-space: pre-wrap;
}
.modelnb-Notebook [data-modelnb-role="undone"] .jp-MarkdownOutput {
  color: var(--jp-content-font-color2);
}
.modelnb-Notebook [data-modelnb-role="undone"] .jp-MarkdownOutput::before {
  content: "Undone question";
  font-style: italic;
}
.modelnb-Notebook [data-modelnb-role="answer"] .jp-OutputArea-output {
  border-left-color: var(--jp-success-color1);
}
.modelnb-Notebook [data-modelnb-role="plan"] .jp-MarkdownOutput {
  color: var(--jp-content-font-color2);
}
.modelnb-Notebook [data-modelnb-role="attempt"] :is(.jp-MarkdownOutput, .jp-Placeholder-content) {
  border-left: 3px solid var(--jp-warn-color1);
}

/* The lines below an answer. */
.modelnb-Notebook [data-modelnb-role="answer"] .jp-OutputArea-child + .jp-OutputArea-child blockquote {
  margin-inline: 0;
  border-left-color: var(--jp-warn-color1);
}

/* A statement that is false or unchecked. The browser's own black on yellow glares in a dark theme. */
.modelnb-Notebook [data-modelnb-role="answer"] .jp-OutputArea-output mark {
  padding: 1px 3px;
  border-radius: var(--jp-border-radius);
  background: color-mix(in srgb, var(--jp-warn-color1) 30%, transparent);
  color: inherit;
  box-decoration-break: clone;
}
.modelnb-Notebook [data-modelnb-role="answer"]:has(mark) .jp-OutputArea-output {
  border-left-color: var(--jp-warn-color1);
}

/* A wide table scrolls by itself, and its cells don't wrap to avoid that. */
.modelnb-Notebook [data-modelnb-role="answer"] .jp-OutputArea-output table {
  display: block;
  max-width: 100%;
  margin-inline: 0;
  overflow-x: auto;
}
.modelnb-Notebook [data-modelnb-role="answer"] .jp-RenderedHTML :is(td, th) {
  white-space: nowrap;
}

.modelnb-AnswerEditor {
  padding: 4px 0 8px calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}
.modelnb-AnswerEditor .jp-CodeMirrorEditor {
  border: var(--jp-border-width) solid var(--jp-cell-editor-active-border-color);
}
.modelnb-AnswerEditor-problem:not(:empty) {
  padding: 6px 8px;
  background: var(--jp-rendermime-error-background);
  white-space: pre-wrap;
  overflow-wrap: anywhere;
}
.modelnb-AnswerEditor-actions {
  display: flex;
  align-items: center;
  gap: 8px;
  margin-top: 6px;
}
.modelnb-AnswerEditor-actions button[aria-disabled] {
  opacity: 0.5;
}
.modelnb-AnswerEditor-hint {
  color: var(--jp-ui-font-color2);
}

/* The audit's findings. Those that are accepted, or that could not be checked, are quiet. */
.modelnb-Notebook [data-modelnb-role="findings"] .jp-MarkdownOutput {
  padding: 8px 12px 0;
  border-left: 3px solid var(--jp-warn-color1);
  background: color-mix(in srgb, var(--jp-warn-color1) 12%, transparent);
}
.modelnb-Notebook [data-modelnb-role="findings"] .jp-MarkdownOutput blockquote {
  margin: 0 0 1em;
  border-left-color: var(--jp-warn-color1);
  font-weight: 600;
}
.modelnb-Notebook [data-modelnb-role="findings"]:has(> [data-quiet]) .jp-MarkdownOutput {
  border-left-color: var(--jp-border-color1);
  background: none;
  color: var(--jp-content-font-color2);
}
.modelnb-Notebook [data-modelnb-role="findings"]:has(.modelnb-Findings-outdated) .jp-MarkdownOutput {
  opacity: 0.6;
}
.modelnb-Notebook
  [data-modelnb-role="findings"]:not(:has(> [data-quiet]))
  + [data-modelnb-role="answer"]
  .jp-OutputArea-output {
  border-left-color: var(--jp-warn-color1);
}
.modelnb-Audit {
  margin: 0;
  white-space: pre-wrap;
}
.modelnb-Findings {
  display: flex;
  flex-wrap: wrap;
  gap: 6px;
}
.modelnb-Findings-outdated {
  width: 100%;
  margin: 0;
  color: var(--jp-ui-font-color0);
  font-size: var(--jp-ui-font-size1);
  font-weight: 600;
}

.modelnb-Accept,
.modelnb-Findings {
  padding: 6px 0 0 calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
}
:is(.modelnb-Accept, .modelnb-Findings, .modelnb-AnswerEditor) button.jp-mod-styled {
  background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color0);
  cursor: pointer;
}

/* JupyterLab leaves a spare cell toolbar behind when two edits in a row move the active cell. */
.modelnb-Notebook :is(.jp-Cell:not(.jp-mod-active) .jp-cell-toolbar, .jp-cell-toolbar ~ .jp-cell-toolbar) {
  display: none;
}

/* Stale cells */

/* Below the cell, so that the line that is being typed doesn't move. */
.modelnb-Notebook .jp-Cell[data-modelnb-stale]::after {
  content: "Stale. " attr(data-modelnb-stale);
  display: block;
  margin: 4px 0 0 calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
  padding: 1px 8px;
  border-left: 3px solid var(--jp-warn-color1);
  background: color-mix(in srgb, var(--jp-warn-color1) 15%, transparent);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}
.modelnb-Notebook .jp-Cell[data-modelnb-stale] .jp-OutputArea-output {
  opacity: 0.6;
}

/* Revisions, and where a value comes from */

.modelnb-Revision {
  padding: 4px 0 4px calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}
.modelnb-Revision .modelnb-Diff {
  max-height: 24em;
}
.modelnb-Revision-head,
.modelnb-Origins-head {
  display: flex;
  align-items: center;
  gap: 12px;
  margin-bottom: 4px;
}
:is(.modelnb-Revision, .modelnb-Origins) button {
  padding: 0;
  border: none;
  background: none;
  color: var(--jp-content-link-color);
  font: inherit;
  cursor: pointer;
}
:is(.modelnb-Revision, .modelnb-Origins) :is(button, select):focus-visible {
  outline: 2px solid var(--jp-brand-color1);
}

.modelnb-Notebook .jp-Notebook .jp-Cell.modelnb-Origin .jp-InputArea {
  background: color-mix(in srgb, var(--jp-brand-color1) 20%, transparent);
}
.modelnb-Notebook .jp-Notebook .jp-Cell.modelnb-Origin .jp-InputArea-editor {
  border-color: var(--jp-brand-color1);
}
.modelnb-Origins {
  position: absolute;
  inset: auto 24px 16px auto;
  z-index: 9;
  width: min(26em, 80%);
  max-height: 40%;
  padding: 10px 12px;
  overflow: auto;
  border: var(--jp-border-width) solid var(--jp-brand-color1);
  border-radius: var(--jp-border-radius);
  background: var(--jp-layout-color1);
  box-shadow: var(--jp-elevation-z6);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}
.modelnb-Origins select {
  flex: 1;
  min-width: 0;
  padding: 2px;
  border: var(--jp-border-width) solid var(--jp-border-color1);
  background: var(--jp-layout-color1);
  color: inherit;
  font: inherit;
}
.modelnb-Origins dl {
  display: grid;
  grid-template-columns: auto minmax(0, 1fr);
  gap: 4px 12px;
  margin: 8px 0 0;
}
.modelnb-Origins dd {
  display: flex;
  flex-wrap: wrap;
  gap: 2px 12px;
  margin: 0;
}
.modelnb-Origins-link {
  max-width: 100%;
  overflow: hidden;
  text-align: left;
  text-overflow: ellipsis;
  white-space: nowrap;
}
.modelnb-Origins-cells .modelnb-Origins-link {
  width: 100%;
}

/* Toolbar */

.modelnb-Item {
  align-items: center;
}

.modelnb-Badge,
.modelnb-Stale,
.modelnb-Status {
  padding: 1px 8px;
  border: var(--jp-border-width) solid transparent;
  background: none;
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
  white-space: nowrap;
  cursor: pointer;
}
:is(.modelnb-Badge, .modelnb-Stale, .modelnb-Status):hover {
  background: var(--jp-layout-color2);
}
:is(.modelnb-Badge, .modelnb-Stale, .modelnb-Status, .modelnb-Approval button, .modelnb-Verdict-cell):focus-visible {
  outline: 2px solid var(--jp-brand-color1);
  outline-offset: 1px;
}

.modelnb-Status {
  max-width: 24em;
  overflow: hidden;
  color: var(--jp-ui-font-color2);
  text-overflow: ellipsis;
}
.jp-StatusBar-Item .modelnb-Status {
  height: 100%;
  padding-block: 0;
  border-block: 0;
  line-height: var(--jp-statusbar-height);
  vertical-align: top;
}
.modelnb-Status[data-tier="none"] {
  color: var(--jp-error-color1);
}

.lm-Widget.modelnb-StaleItem {
  position: absolute;
  inset: auto auto 16px 24px;
  z-index: 8;
  overflow: visible;
}
.modelnb-Stale {
  padding: 4px 12px;
  border-color: var(--jp-warn-color1);
  border-radius: 1em;
  background: var(--jp-layout-color1);
  box-shadow: var(--jp-elevation-z4);
}

.modelnb-BadgeItem {
  order: 1;
}
.modelnb-Badge {
  --modelnb-verdict: var(--jp-border-color1);

  max-width: 22em;
  margin: 0 4px;
  overflow: hidden;
  text-overflow: ellipsis;
  border-color: var(--modelnb-verdict);
  border-radius: 1em;
}
.modelnb-Badge::before {
  content: "";
  display: inline-block;
  width: 8px;
  height: 8px;
  margin-right: 6px;
  border-radius: 50%;
  background: var(--modelnb-verdict);
}
.modelnb-Badge[data-verdict="running"] {
  --modelnb-verdict: var(--jp-brand-color1);
}
.modelnb-Badge[data-state="fresh"][data-verdict="reproduced"] {
  --modelnb-verdict: var(--jp-success-color1);
}
.modelnb-Badge[data-state="fresh"][data-verdict="reproduced"][data-warning],
.modelnb-Badge[data-state="fresh"][data-verdict="differs"] {
  --modelnb-verdict: var(--jp-warn-color1);
}
.modelnb-Badge[data-state="fresh"][data-verdict="failed"] {
  --modelnb-verdict: var(--jp-error-color1);
}
.modelnb-Badge[data-state="claim"] {
  border-style: dashed;
}

/* Approval */

.modelnb-Approval {
  position: absolute;
  inset: auto 24px 16px;
  z-index: 10;
  display: flex;
  flex-direction: column;
  gap: 8px;
  max-width: 60em;
  max-height: 60%;
  margin: auto;
  padding: 12px;
  border: var(--jp-border-width) solid var(--jp-brand-color1);
  border-radius: var(--jp-border-radius);
  background: var(--jp-layout-color1);
  box-shadow: var(--jp-elevation-z6);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}

/* Long lines wrap, so that no code is out of sight. */
.modelnb-Approval-code,
.modelnb-Diff {
  margin: 0;
  padding: 6px;
  overflow: auto;
  border: var(--jp-border-width) solid var(--jp-cell-editor-border-color);
  background: var(--jp-cell-editor-background);
  color: var(--jp-content-font-color1);
  font: var(--jp-code-font-size) / var(--jp-code-line-height) var(--jp-code-font-family);
  white-space: pre-wrap;
  overflow-wrap: anywhere;
  resize: none;
}
.modelnb-Approval-actions {
  display: flex;
  gap: 8px;
}
.modelnb-Approval-actions input.jp-mod-styled {
  flex: 1;
  min-width: 0;
  height: 32px;
}
.modelnb-Approval-actions button.jp-mod-styled {
  background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color0);
  cursor: pointer;
}
.modelnb-Approval-actions button[aria-disabled] {
  opacity: 0.5;
}
.modelnb-Approval-actions button.modelnb-Approval-run {
  box-shadow: inset 0 0 0 2px var(--jp-brand-color1);
  font-weight: 600;
}

/* Dialogs */

.modelnb-Dialog,
.modelnb-Verdict {
  max-width: 48em;
  white-space: pre-wrap;
  overflow-wrap: anywhere;
}
:is(.modelnb-Dialog, .modelnb-Verdict) p {
  margin: 0 0 8px;
}
.modelnb-Dialog label {
  display: flex;
  flex-direction: column;
  gap: 4px;
  margin-top: 8px;
}
.modelnb-Verdict > * {
  flex: none;
}
.modelnb-Verdict button.modelnb-Verdict-cell {
  align-self: flex-start;
  padding: 0;
  border: none;
  background: none;
  color: var(--jp-content-link-color);
  cursor: pointer;
}
.modelnb-Diff-added {
  background: color-mix(in srgb, var(--jp-success-color1) 20%, transparent);
}
.modelnb-Diff-removed {
  background: color-mix(in srgb, var(--jp-error-color1) 20%, transparent);
}
`,""]),r.d(e,{},{A:l})},443(o){o.exports=function(o){var e=[];return e.toString=function(){return this.map(function(e){var r="",t=void 0!==e[5];return e[4]&&(r+="@supports (".concat(e[4],") {")),e[2]&&(r+="@media ".concat(e[2]," {")),t&&(r+="@layer".concat(e[5].length>0?" ".concat(e[5]):""," {")),r+=o(e),t&&(r+="}"),e[2]&&(r+="}"),e[4]&&(r+="}"),r}).join("")},e.i=function(o,r,t,n,a){"string"==typeof o&&(o=[[null,o,void 0]]);var l={};if(t)for(var d=0;d<this.length;d++){var i=this[d][0];null!=i&&(l[i]=!0)}for(var p=0;p<o.length;p++){var c=[].concat(o[p]);t&&l[c[0]]||(void 0!==a&&(void 0===c[5]||(c[1]="@layer".concat(c[5].length>0?" ".concat(c[5]):""," {").concat(c[1],"}")),c[5]=a),r&&(c[2]&&(c[1]="@media ".concat(c[2]," {").concat(c[1],"}")),c[2]=r),n&&(c[4]?(c[1]="@supports (".concat(c[4],") {").concat(c[1],"}"),c[4]=n):c[4]="".concat(n)),e.push(c))}},e}},418(o){o.exports=function(o){return o[1]}},197(o,e,r){r.r(e);var t=r(43),n=r.n(t),a=r(208),l=r.n(a),d=r(980),i=r.n(d),p=r(0),c=r.n(p),s=r(735),b=r.n(s),u=r(172),m=r.n(u),v=r(63),f={};f.styleTagTransform=m(),f.setAttributes=c(),f.insert=i().bind(null,"head"),f.domAPI=l(),f.insertStyleElement=b(),n()(v.A,f);let g=v.A&&v.A.locals?v.A.locals:void 0;r.d(e,{},{default:g})},43(o){var e=[];function r(o){for(var r=-1,t=0;t<e.length;t++)if(e[t].identifier===o){r=t;break}return r}function t(o,t){for(var n={},a=[],l=0;l<o.length;l++){var d=o[l],i=t.base?d[0]+t.base:d[0],p=n[i]||0,c="".concat(i," ").concat(p);n[i]=p+1;var s=r(c),b={css:d[1],media:d[2],sourceMap:d[3],supports:d[4],layer:d[5]};if(-1!==s)e[s].references++,e[s].updater(b);else{var u=function(o,e){var r=e.domAPI(e);return r.update(o),function(e){e?(e.css!==o.css||e.media!==o.media||e.sourceMap!==o.sourceMap||e.supports!==o.supports||e.layer!==o.layer)&&r.update(o=e):r.remove()}}(b,t);t.byIndex=l,e.splice(l,0,{identifier:c,updater:u,references:1})}a.push(c)}return a}o.exports=function(o,n){var a=t(o=o||[],n=n||{});return function(o){o=o||[];for(var l=0;l<a.length;l++){var d=r(a[l]);e[d].references--}for(var i=t(o,n),p=0;p<a.length;p++){var c=r(a[p]);0===e[c].references&&(e[c].updater(),e.splice(c,1))}a=i}}},980(o){var e={};o.exports=function(o,r){var t=function(o){if(void 0===e[o]){var r=document.querySelector(o);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(o){r=null}e[o]=r}return e[o]}(o);if(!t)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");t.appendChild(r)}},735(o){o.exports=function(o){var e=document.createElement("style");return o.setAttributes(e,o.attributes),o.insert(e,o.options),e}},0(o,e,r){o.exports=function(o){var e=r.nc;e&&o.setAttribute("nonce",e)}},208(o){o.exports=function(o){if("u"<typeof document)return{update:function(){},remove:function(){}};var e=o.insertStyleElement(o);return{update:function(r){var t,n,a;t="",r.supports&&(t+="@supports (".concat(r.supports,") {")),r.media&&(t+="@media ".concat(r.media," {")),(n=void 0!==r.layer)&&(t+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),t+=r.css,n&&(t+="}"),r.media&&(t+="}"),r.supports&&(t+="}"),(a=r.sourceMap)&&"u">typeof btoa&&(t+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),o.styleTagTransform(t,e,o.options)},remove:function(){var o;null===(o=e).parentNode||o.parentNode.removeChild(o)}}}},172(o){o.exports=function(o,e){if(e.styleSheet)e.styleSheet.cssText=o;else{for(;e.firstChild;)e.removeChild(e.firstChild);e.appendChild(document.createTextNode(o))}}}}]);
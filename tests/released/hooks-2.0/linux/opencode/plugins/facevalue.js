// Written by `facevalue setup`, and removed by `facevalue unwrap`.
import { execFile } from "node:child_process"

const [program, ...words] = ["/opt/bin/facevalue", "status", "--hook", "--host", "opencode"]
const cleared = {"PYTHONHOME": "", "PYTHONPATH": ""}
const fallback = {"decision": "block", "reason": "facevalue could not run, so nothing was checked and this prompt is held. Install facevalue again, and run: facevalue setup. Or, to go on unprotected, delete the facevalue hook from ~/.config/opencode/plugins/facevalue.js"}

const ask = (directory, sessionID) =>
  new Promise((resolve) => {
    const options = { cwd: directory, env: { ...process.env, ...cleared }, windowsHide: true }
    const child = execFile(program, words, options, (error, printed) => resolve(error ? null : printed))
    child.stdin?.on("error", () => {}).end(JSON.stringify({ session_id: sessionID, cwd: directory }))
  }).catch(() => null)

export const Facevalue = async ({ client, directory }) => ({
  "chat.message": async ({ sessionID }) => {
    const printed = (await ask(directory, sessionID)) ?? JSON.stringify(fallback)
    if (!printed.trim()) return
    const { decision, reason, systemMessage } = JSON.parse(printed)
    const message = reason ?? systemMessage
    const body = { message, variant: "warning", duration: 30000 }
    const show = () => client.tui.showToast({ body }).catch(() => {})
    // opencode hides an error's words, and puts its own notice over any that is showing. So ours comes later.
    for (const delay of decision ? [300, 3000] : [0]) setTimeout(show, delay).unref()
    if (process.argv.includes("run")) console.error(message)
    if (decision) throw new Error(reason)
  },
})

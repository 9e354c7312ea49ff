// Written by `facevalue setup`, and removed by `facevalue unwrap`.
import { execFile } from "node:child_process"

const [program, ...words] = ["C:/Users/Ann Lee/.local/bin/facevalue.exe", "status", "--hook", "--host", "opencode"]

export const Facevalue = async ({ client, directory }) => ({
  "chat.message": async ({ sessionID }) => {
    const printed = await new Promise((resolve) => {
      const child = execFile(program, words, { cwd: directory, windowsHide: true }, (_, out) => resolve(out))
      child.stdin?.on("error", () => {}).end(JSON.stringify({ session_id: sessionID, cwd: directory }))
    })
    if (!printed?.trim()) return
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

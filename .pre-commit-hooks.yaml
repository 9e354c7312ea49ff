- id: facevalue
  name: facevalue
  description: Check saved MCP listings for concealed text. Starts no server unless you add --yes.
  entry: facevalue scan
  language: python
  files: '(^|/)mcp-listings/.+\.jsonl?$|\.listing\.jsonl?$'
  # One run, so that there is one report and tool names are compared across all the files.
  require_serial: true

- id: facevalue-status
  name: facevalue status
  description: Check that every server in a project's config is wrapped and approved. Starts no server.
  entry: facevalue status
  language: python
  files: |
    (?x)(^|/)(
      \.mcp\.json
      | \.(amazonq|cursor|github|kiro/settings|roo|vscode)/mcp\.json
      | \.(agents|devin)/mcp_config(\.local)?\.json
      | \.devin/config(\.local)?\.json
      | \.(gemini|qwen|zed)/settings\.json
      | \.(claude|gemini|github)/agents/.+\.md
      | \.(amazonq|kiro)/(cli-)?agents/[^/]+\.json
      | \.codex/config\.toml
      | \.continue/mcpServers/[^/]+\.(json|ya?ml)
      | opencode\.jsonc?
    )$
  require_serial: true

- id: facevalue-instructions
  name: facevalue instructions
  description: Check the skills, instruction files and settings that hosts load from this repository for hidden text.
  entry: python -P -m facevalue._cli.pre_commit
  language: python
  # Any file may be imported or linked to, so the hook finds them itself.
  pass_filenames: false
  always_run: true
  require_serial: true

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
      | \.(agents|devin)/mcp_config\.json
      | \.(gemini|qwen|zed)/settings\.json
      | \.(claude|gemini)/agents/[^/]+\.md
      | \.(amazonq|kiro)/(cli-)?agents/[^/]+\.json
      | \.codex/config\.toml
      | \.continue/mcpServers/[^/]+\.(json|ya?ml)
      | opencode\.jsonc?
    )$
  require_serial: true

- id: facevalue-instructions
  name: facevalue instructions
  description: Check skills and instruction files for concealed text. A file of a skill stands for its folder.
  entry: facevalue scan --quiet --instructions
  language: python
  files: |
    (?x)(^|/)(
      (AGENTS|CLAUDE|GEMINI|SKILL)(\.local|\.override)?\.md
      | \.(cursor|windsurf|cline)rules
      | \.github/copilot-instructions\.md
      | \.(agents|claude|codex|copilot|cursor|gemini|github|opencode)/(
          skills?/.+
          | (agents?|chatmodes|commands?|instructions|output-styles|prompts|rules)/.+\.(mdc?|toml)
        )
    )$
  require_serial: true

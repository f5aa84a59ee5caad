package claude

// HowToInstall is the command that installs claude.
const HowToInstall = "npm install -g @anthropic-ai/claude-code"

// DemoTurn returns the arguments and the variables for one headless turn that may run
// shell commands, needs no account, and asks only the model at modelURL.
func DemoTurn(prompt, modelURL string) (args, env []string) {
	args = []string{"-p", prompt, "--allowedTools=" + shellTool}
	env = []string{"ANTHROPIC_API_KEY=made-up-key", "ANTHROPIC_BASE_URL=" + modelURL, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
	return args, env
}

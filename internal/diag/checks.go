package diag

// Check names one of preflight's checks. Users give these names to --skip-check.
type Check string

// The checks. Package preflight says what each looks at.
const (
	CheckBinary        Check = "binary"
	CheckArgMax        Check = "arg-max"
	CheckConfig        Check = "config"
	CheckEnvironment   Check = "environment"
	CheckConfigDir     Check = "config-dir"
	CheckMCPConfig     Check = "mcp-config"
	CheckMCPWalkup     Check = "mcp-walkup"
	CheckMCP           Check = "mcp"
	CheckOutputCap     Check = "output-cap"
	CheckAuth          Check = "auth"
	CheckSession       Check = "session"
	CheckContamination Check = "contamination"
	CheckShield        Check = "shield"
	CheckSandbox       Check = "sandbox"
	CheckContainer     Check = "container"
	CheckGuard         Check = "guard"
)

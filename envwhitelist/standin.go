package envwhitelist

import (
	"regexp"
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
)

// unusable can stand for a host, a key or a setting of git's, and works as none. Names under .invalid never resolve.
const unusable = "withheld-by-agentrun.pass-it-with--env-allow.invalid"

// cloudKeys choose an account at a cloud, whose tools turn to a stored login where they are not set.
const cloudKeys = `AWS_ACCESS_KEY* AWS_SECRET_* AWS_SESSION_TOKEN AWS_SECURITY_TOKEN AWS_WEB_IDENTITY_TOKEN_FILE AWS_ROLE_ARN AWS_CONTAINER_*
	GOOGLE_*CREDENTIALS GOOGLE_OAUTH_ACCESS_TOKEN CLOUDSDK_AUTH_* FIREBASE_TOKEN AZURE_CLIENT_* AZURE_STORAGE_* AZURE_FEDERATED_TOKEN_FILE
	ARM_CLIENT_* ARM_ACCESS_KEY ALIBABA_CLOUD_ACCESS_* OCI_CLI_* OS_PASSWORD OS_APPLICATION_CREDENTIAL_* DIGITALOCEAN_*TOKEN HCLOUD_TOKEN
	LINODE_*TOKEN SCW_*_KEY CLOUDFLARE_API_* CF_API_* HEROKU_API_KEY FLY_*_TOKEN VERCEL_TOKEN NETLIFY_AUTH_TOKEN RAILWAY_*TOKEN
	SUPABASE_ACCESS_TOKEN DATABRICKS_TOKEN PULUMI_ACCESS_TOKEN TF_TOKEN_* VAULT_TOKEN DOPPLER_TOKEN STRIPE_API_KEY GIT_CONFIG_KEY_* GIT_CONFIG_VALUE_*`

// ChoosesTarget reports whether a variable that [Standard] withholds says where a program
// connects, or as whom. A program that finds it unset falls back on another target.
func ChoosesTarget(name, value string) bool {
	if value == "" || isStandard(name, value) {
		return false
	}
	lastWord := name[strings.LastIndex(name, "_")+1:]
	namesATarget := hasWord(lastWord, "URL URI DSN HOST ADDR ENDPOINT BUCKET DATABASE DB CLUSTER PROJECT ACCOUNT ARN") ||
		hasWord(name, "CONNECTION CONNECTIONSTRINGS CONNSTR CONN")
	namesAnAccount := lastWord == "ID" && hasWord(name, "ACCOUNT PROJECT TENANT SUBSCRIPTION ORG ORGANIZATION")
	isCloudKey := environ.MatchesAny(strings.Fields(cloudKeys), name)
	choosesAccount := namesAnAccount || isCloudKey
	// A tool's flags may name its registry or its login.
	mayNameATarget := strings.Contains(value, "://") || isSetting(name)
	return mayNameATarget || namesATarget || choosesAccount
}

// StandIn returns what a withheld variable is set to where leaving it unset would send a program to another
// target. It cannot work, and has the shape of value, so that the program's error is likely to quote it.
func StandIn(name, value string) string {
	scheme := regexp.MustCompile(`^[a-z][a-z0-9+:]{0,30}://`).FindString(value)
	switch {
	case strings.HasPrefix(value, "file:"):
		return "file:/dev/null/" + unusable
	case strings.HasPrefix(scheme, "sqlite"):
		return scheme + "//dev/null/" + unusable
	case scheme != "":
		return scheme + unusable + "/withheld"
	case isPath(value), hasWord(name[strings.LastIndex(name, "_")+1:], "DB DATABASE FILE PATH"):
		return "/dev/null/" + unusable // which nothing can create
	}
	return unusable
}

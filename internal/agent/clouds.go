package agent

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
)

// Cloud is what an agent needs of a cloud provider. Each field is a list of words.
type Cloud struct {
	Variables string // that its SDK reads
	models    string // the URLs of its models
	logins    string // the URLs that issue its tokens; REGION stands for the user's AWS region
}

// The clouds that the agents can use.
var (
	Amazon = Cloud{
		Variables: "AWS_*",
		models:    "https://*.amazonaws.com https://*.api.aws",
		logins:    "https://sts.amazonaws.com https://sts.REGION.amazonaws.com https://oidc.REGION.amazonaws.com https://portal.sso.REGION.amazonaws.com",
	}
	Google = Cloud{
		Variables: "CLOUD_ML_REGION VERTEX_REGION_* GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_* GCLOUD_PROJECT CLOUDSDK_* GCE_METADATA_*",
		models:    "https://*.googleapis.com",
		logins:    "https://oauth2.googleapis.com https://sts.googleapis.com https://iamcredentials.googleapis.com",
	}
	Microsoft = Cloud{
		Variables: "AZURE_* IDENTITY_ENDPOINT IDENTITY_HEADER MSI_ENDPOINT MSI_SECRET",
		models:    "https://*.services.ai.azure.com",
		logins:    "https://login.microsoftonline.com",
	}
)

// CloudKeys names the variables that hold the clouds' credentials.
const CloudKeys = "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_BEARER_TOKEN_BEDROCK AZURE_CLIENT_SECRET"

// Endpoints returns the URLs of the cloud's models, or else base, and of its login.
func (c Cloud) Endpoints(base string, variable func(name string) string) []string {
	region := cmp.Or(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"))
	if region == "" || strings.Trim(region, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		region = "us-east-1"
	}
	return strings.Fields(cmp.Or(base, c.models) + " " + strings.ReplaceAll(c.logins, "REGION", region))
}

// CredentialFiles returns where a cloud's SDK will look for its credential, going by the
// variables that the session needs.
func CredentialFiles(needs, env []string, home string) (found []string) {
	for _, c := range []struct {
		need, inHome string
		files, keys  []string // variables that name a file, and globs of those that make any file needless
	}{
		{"AWS_*", ".aws", []string{"AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"},
			[]string{"AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK"}},
		{"GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud/application_default_credentials.json", []string{"GOOGLE_APPLICATION_CREDENTIALS"}, nil},
		{"AZURE_*", ".azure", []string{"AZURE_FEDERATED_TOKEN_FILE", "AZURE_CLIENT_CERTIFICATE_PATH"}, []string{"AZURE_CLIENT_SECRET", "*_FOUNDRY_API_KEY"}},
	} {
		hasKey := slices.ContainsFunc(environ.Names(env), func(name string) bool { return environ.MatchesAny(c.keys, name) && environ.Get(env, name) != "" })
		if !slices.Contains(needs, c.need) || hasKey {
			continue
		}
		var paths []string
		for _, name := range c.files {
			if path := environ.Get(env, name); filepath.IsAbs(path) {
				paths = append(paths, path)
			}
		}
		if len(paths) == 0 && home != "" {
			paths = []string{filepath.Join(home, c.inHome)}
		}
		found = append(found, paths...)
	}
	return found
}

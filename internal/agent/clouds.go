package agent

import (
	"cmp"
	"strings"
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

// Endpoints returns the URLs of the cloud's models, or else base, and of its login.
func (c Cloud) Endpoints(base string, variable func(name string) string) []string {
	region := cmp.Or(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"))
	if region == "" || strings.Trim(region, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		region = "us-east-1"
	}
	return strings.Fields(cmp.Or(base, c.models) + " " + strings.ReplaceAll(c.logins, "REGION", region))
}

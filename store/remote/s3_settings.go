package remote

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"
)

func newClient(o Options) (*minio.Client, *keyring, error) {
	profile := cmp.Or(o.Profile, os.Getenv("AWS_PROFILE"))
	config := readProfile(cmp.Or(profile, "default"))
	endpoint, err := url.Parse(cmp.Or(o.EndpointURL, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"),
		config["endpoint_url"], "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" || endpoint.RawQuery != "" {
		return nil, nil, invalidf("the endpoint must be https://HOST or http://HOST, with an optional port and nothing else")
	}
	keys := &keyring{Provider: &credentials.Chain{Providers: providers(o.Profile != "", profile)}, profile: profile}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:  credentials.New(keys),
		Secure: endpoint.Scheme == "https",
		Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), config["region"]),
	})
	if err != nil {
		return nil, nil, invalidf("the endpoint: %v", err)
	}
	return client, keys, nil
}

// readProfile returns a profile's settings from the shared config file, if it has any.
// The client reads only credentials from there.
func readProfile(profile string) map[string]string {
	home, _ := os.UserHomeDir()
	file, err := ini.Load(cmp.Or(os.Getenv("AWS_CONFIG_FILE"), filepath.Join(home, ".aws", "config")))
	if err != nil {
		return nil // its error would quote a line, which may hold a secret
	}
	if profile != "default" || file.HasSection("profile default") {
		profile = "profile " + profile
	}
	return file.Section(profile).KeysHash()
}

// providers lists where to look for credentials, in order.
func providers(profileOnly bool, profile string) (list []credentials.Provider) {
	if !profileOnly {
		list = append(list, &credentials.EnvAWS{})
	}
	list = append(list, &credentials.FileAWSCredentials{Profile: profile})
	hasRole := cmp.Or(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"),
		os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"), os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) != ""
	switch {
	case profile != "":
	case hasRole:
		list = append(list, &credentials.IAM{})
	case !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		// Off EC2 nothing answers, so the wait is short.
		transport := &http.Transport{DialContext: (&net.Dialer{Timeout: time.Second}).DialContext}
		list = append(list, &credentials.IAM{Client: &http.Client{Transport: transport, Timeout: 5 * time.Second}})
	}
	return list
}

// A keyring provides credentials, and remembers them so that they can be kept out of errors.
type keyring struct {
	credentials.Provider
	profile string // if one was asked for

	mu      sync.Mutex
	secrets []string
	missed  time.Time // when the last search found nothing; zero if it found some
}

// RetrieveWithCredContext implements credentials.Provider.
func (k *keyring) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := k.Provider.RetrieveWithCredContext(cc)
	if value.AccessKeyID == "" && k.profile != "" {
		return value, invalidf("the shared AWS files have no usable credentials for profile %q", k.profile)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.missed = (time.Time{}); value.SignerType.IsAnonymous() {
		k.missed = time.Now()
	}
	for _, secret := range []string{value.SessionToken, value.SecretAccessKey, value.AccessKeyID} {
		if secret != "" && !slices.Contains(k.secrets, secret) {
			k.secrets = append(k.secrets, secret)
		}
	}
	return value, err
}

// searchPause spares anonymous requests from each waiting for a search.
const searchPause = 30 * time.Second

// IsExpired implements credentials.Provider.
func (k *keyring) IsExpired() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Since(k.missed) > searchPause && k.Provider.IsExpired()
}

func (k *keyring) anonymous() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return !k.missed.IsZero()
}

func (k *keyring) redact(text string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, secret := range k.secrets {
		text = strings.ReplaceAll(text, secret, "[redacted]")
	}
	return text
}

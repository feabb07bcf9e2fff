package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/signin"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/samplestore/samplestore/internal/errs"
)

// configure makes the client from the SDK's configuration: the environment and the shared files.
func (b *bucket) configure(o Options) error {
	cfg, err := loadConfig(o.Profile)
	if err != nil {
		return errs.Invalidf("the AWS settings: %v", err)
	}
	b.keys = newKeyring(cfg, cmp.Or(o.Profile, os.Getenv("AWS_PROFILE")) != "")
	b.maxAttempts = cfg.RetryMaxAttempts
	b.region.Store(&cfg.Region)

	endpoint := cmp.Or(o.EndpointURL, aws.ToString(s3.NewFromConfig(cfg).Options().BaseEndpoint))
	pathStyle, err := usesPathStyle(endpoint, sharedConfig(cfg).Profile)
	if err != nil {
		return err
	}
	b.client = s3.NewFromConfig(cfg, func(options *s3.Options) {
		if endpoint != "" {
			options.BaseEndpoint = &endpoint
		}
		options.UsePathStyle = pathStyle
		options.HTTPClient = observer{cfg.HTTPClient.(*awshttp.BuildableClient).WithReadTimeout(0).WithTransportOptions(timeOutStalls), b}
		options.Retryer, options.RetryMaxAttempts = aws.NopRetryer{}, 0
		// A write brings its own checksum, and each block that is read is checked against its hash.
		options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		options.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return nil
}

func loadConfig(profile string) (aws.Config, error) {
	cfg, err := loadProfile(profile)
	if err != nil {
		return cfg, err
	}
	// The SDK lets a pod's web identity overrule a profile that has an identity of its own.
	shared := sharedConfig(cfg)
	hasIdentity := shared.Credentials.HasKeys() ||
		cmp.Or(shared.RoleARN, shared.CredentialProcess, shared.SSOAccountID, shared.LoginSession) != ""
	if hasIdentity && slices.Contains(credentialSources(cfg), aws.CredentialSourceEnvVarsSTSWebIDToken) {
		profile = shared.Profile
	}
	corrected, err := loadProfile(profile, withCredentialEndpoints(cfg))
	cfg.Credentials = corrected.Credentials
	return cfg, err
}

func loadProfile(profile string, more ...func(*config.LoadOptions) error) (aws.Config, error) {
	return config.LoadDefaultConfig(context.Background(), append(more,
		config.WithSharedConfigProfile(profile),
		config.WithDefaultRegion("us-east-1"), // where Amazon tells a bucket's own
		config.WithHTTPClient(awshttp.NewBuildableClient().WithReadTimeout(stallTimeout)),
		config.WithLogger(logging.Nop{}))...)
}

// withCredentialEndpoints gives the credential chain's clients the endpoints that a loaded configuration has for them.
// The SDK builds those clients before it reads the endpoint that is set for all services, so they would go to Amazon.
//
//nolint:staticcheck // the deprecated resolver is the only endpoint option that it reads in time
func withCredentialEndpoints(cfg aws.Config) func(*config.LoadOptions) error {
	endpoints := map[string]*string{
		sts.ServiceID:     sts.NewFromConfig(cfg).Options().BaseEndpoint,
		sso.ServiceID:     sso.NewFromConfig(cfg).Options().BaseEndpoint,
		ssooidc.ServiceID: ssooidc.NewFromConfig(cfg).Options().BaseEndpoint,
		signin.ServiceID:  signin.NewFromConfig(cfg).Options().BaseEndpoint,
	}
	resolve := func(service, region string, _ ...any) (aws.Endpoint, error) {
		if endpoints[service] == nil {
			return aws.Endpoint{}, &aws.EndpointNotFoundError{} // so the SDK's default applies
		}
		return aws.Endpoint{URL: *endpoints[service], SigningRegion: region, Source: aws.EndpointSourceCustom}, nil
	}
	return config.WithEndpointResolverWithOptions(aws.EndpointResolverWithOptionsFunc(resolve))
}

func sharedConfig(cfg aws.Config) config.SharedConfig {
	for _, source := range cfg.ConfigSources {
		if shared, ok := source.(config.SharedConfig); ok {
			return shared
		}
	}
	return config.SharedConfig{}
}

func credentialSources(cfg aws.Config) []aws.CredentialSource {
	if provider, ok := cfg.Credentials.(aws.CredentialProviderSource); ok {
		return provider.ProviderSources()
	}
	return nil
}

// virtualHosts matches the services that want a bucket's name in the host's. Others seldom have the DNS for that.
var virtualHosts = regexp.MustCompile(`\.(amazonaws\.com(\.cn)?|aliyuncs\.com)$`)

// usesPathStyle checks an endpoint, which is empty for Amazon's own, and reports whether a bucket's name goes in its path.
func usesPathStyle(endpoint, profile string) (bool, error) {
	u, err := url.Parse(endpoint)
	if err != nil || endpoint != "" && (u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "") {
		return false, errs.Invalidf("the endpoint must be https://HOST or http://HOST, with no credentials or query")
	}
	// The SDK has accepted the file, or its absence.
	text, _ := os.ReadFile(cmp.Or(os.Getenv("AWS_CONFIG_FILE"), config.DefaultSharedConfigFilename()))
	switch style := addressingStyle(string(text), profile); style {
	case "path", "virtual":
		return style == "path", nil
	case "", "auto":
		return endpoint != "" && !virtualHosts.MatchString(u.Hostname()), nil
	default:
		return false, errs.Invalidf("the addressing_style of profile %q is %q, and must be path, virtual or auto", profile, style)
	}
}

// addressingStyle finds in a shared configuration the one setting of the AWS command line that the SDK does not read:
//
//	[profile lab]
//	s3 =
//	  addressing_style = virtual
func addressingStyle(text, profile string) (style string) {
	var section, outerKey string
	outerIndent := 0
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		key, value, _ := strings.Cut(content, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		switch {
		case content == "", content[0] == '#', content[0] == ';':
		case content[0] == '[':
			header, _, _ := strings.Cut(content[1:], "]")
			section, outerKey = strings.Join(strings.Fields(header), " "), ""
		case outerKey == "" || indent <= outerIndent:
			outerKey, outerIndent = key, indent
		case outerKey == "s3" && key == "addressing_style" && isSectionOf(section, profile):
			style = strings.TrimSpace(value)
		}
	}
	return style
}

func isSectionOf(section, profile string) bool {
	return section == "profile "+profile || section == profile && profile == config.DefaultSharedConfigProfile
}

func (b *bucket) host() string {
	u, _ := url.Parse(aws.ToString(b.client.Options().BaseEndpoint)) // configure has checked it
	return cmp.Or(u.Host, "Amazon S3")
}

// A keyring gets credentials from the SDK's chain, and remembers them so that they can be kept out of errors.
type keyring struct {
	chain aws.CredentialsProvider
	// optional says that nothing asks for an identity, so a public bucket is tried if the machine has no role either.
	optional bool

	mu      sync.Mutex
	secrets []string
	missed  time.Time // when the last search found nothing; zero if it found some
}

func newKeyring(cfg aws.Config, profileNamed bool) *keyring {
	lastResort := slices.Equal(credentialSources(cfg), []aws.CredentialSource{aws.CredentialSourceIMDS})
	return &keyring{chain: cfg.Credentials, optional: lastResort && !profileNamed}
}

// searchPause spares anonymous requests from each waiting for a search.
const searchPause = 30 * time.Second

var errCredentials = errors.New("getting credentials")

// provider returns what is to sign the next request, which is nil for an anonymous one.
func (k *keyring) provider(ctx context.Context) (aws.CredentialsProvider, error) {
	k.mu.Lock()
	paused := time.Since(k.missed) < searchPause
	k.mu.Unlock()
	if paused {
		return nil, nil
	}
	found, err := k.chain.Retrieve(ctx)

	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case err == nil:
	case k.optional && len(k.secrets) == 0 && ctx.Err() == nil:
		k.missed = time.Now()
		return nil, nil
	case strings.Contains(err.Error(), "process output:"): // which it goes on to quote
		return nil, fmt.Errorf("%w: the output of credential_process is not the JSON that AWS specifies", errCredentials)
	default:
		return nil, fmt.Errorf("%w: %w", errCredentials, err)
	}
	k.missed = time.Time{}
	for _, secret := range []string{found.SessionToken, found.SecretAccessKey, found.AccessKeyID} {
		if secret != "" && !slices.Contains(k.secrets, secret) {
			k.secrets = append(k.secrets, secret)
		}
	}
	return k.chain, nil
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

package remote

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

// setFile points a variable at a new file.
func setFile(t *testing.T, variable, text string) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	t.Setenv(variable, path)
}

func unset(t *testing.T, variables ...string) {
	for _, variable := range variables {
		t.Setenv(variable, "") // so that it is put back
		require.NoError(t, os.Unsetenv(variable))
	}
}

// A mockAWS is an empty bucket, STS, SSO, and a container's source of credentials.
type mockAWS struct {
	url  string
	last atomic.Pointer[http.Request] // to the bucket
}

func serveAWS(t *testing.T) *mockAWS {
	m, bucket := new(mockAWS), newMockBucket()
	expiry := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	m.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		action, role := r.PostFormValue("Action"), filepath.Base(r.PostFormValue("RoleArn"))
		switch {
		case r.URL.Path == "/container":
			fmt.Fprintf(w, `{"AccessKeyId":"container-key","SecretAccessKey":"container-secret","Expiration":%q}`, expiry)
		case r.URL.Path == "/token":
			fmt.Fprint(w, `{"accessToken":"renewed","expiresIn":3600}`)
		case r.Header.Get("X-Amz-Sso_bearer_token") == "renewed":
			fmt.Fprintf(w, `{"roleCredentials":{"accessKeyId":"sso-key","secretAccessKey":"sso-secret","expiration":%d}}`, time.Now().Add(time.Hour).UnixMilli())
		case role == "forbidden":
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>not that role</Message></Error></ErrorResponse>")
		case action != "":
			fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%[2]s-key</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey>"+
				"<SessionToken>role-token</SessionToken><Expiration>%[3]s</Expiration></Credentials></%[1]sResult></%[1]sResponse>", action, role, expiry)
		default:
			m.last.Store(r)
			bucket.ServeHTTP(w, r)
		}
	})
	return m
}

// listWith opens the remote and lists it.
func listWith(t *testing.T, o *Options) error {
	r, err := Open(mockURL, o)
	if err == nil {
		_, err = r.objects.list(t.Context(), statesFolder)
	}
	return err
}

const profiles = `
[profile keys]
aws_access_key_id = own-key
aws_secret_access_key = own-secret
region = eu-west-3
[profile role]
role_arn = arn:aws:iam::123456789012:role/trainer
source_profile = keys
[profile denied]
role_arn = arn:aws:iam::123456789012:role/forbidden
source_profile = keys
[profile sso]
sso_session = lab
sso_account_id = 123456789012
sso_role_name = trainer
[sso-session lab]
sso_region = us-east-1
sso_start_url = http://127.0.0.1/start
[profile process]
credential_process = echo '{"Version":1,"AccessKeyId":"process-key","SecretAccessKey":"process-secret"}'
[profile failing]
credential_process = exit 1
[profile garbled]
credential_process = echo hunter2
`

func TestAProfileGivesItsOwnIdentityOrItsError(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the processes are for a Unix shell")
	}
	for profile, want := range map[string]struct{ signer, failure string }{
		"keys": {signer: `own-key/\d+/eu-west-3/`}, "role": {signer: "trainer-key"}, "process": {signer: "process-key"},
		"denied": {failure: "not that role"}, "sso": {failure: "SSO"}, "typo": {failure: "typo"},
		"failing": {failure: "credential_process"}, "garbled": {failure: "credential_process"},
	} {
		for _, ambient := range []string{"keys", "container", "pod"} {
			t.Run(profile+" beside "+ambient, func(t *testing.T) {
				service, o := serveAWS(t), &Options{Profile: profile}
				setFile(t, "AWS_CONFIG_FILE", profiles)
				t.Setenv("HOME", t.TempDir()) // where SSO keeps its tokens
				unset(t, "AWS_REGION")
				if ambient != "keys" {
					o = nil
					t.Setenv("AWS_PROFILE", profile)
					useRole(t, service, ambient)
				}
				err := listWith(t, o)
				if want.failure == "" {
					require.NoError(t, err)
					require.Regexp(t, "Credential="+want.signer, service.last.Load().Header.Get("Authorization"))
					return
				}
				require.ErrorContains(t, err, want.failure)
				require.NotContains(t, err.Error(), "hunter2")
				require.Nil(t, service.last.Load())
			})
		}
	}
}

// useRole replaces the keys in the environment by the role of a container or a pod.
func useRole(t *testing.T, service *mockAWS, kind string) {
	unset(t, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	if kind == "container" {
		t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", service.url+"/container")
		return
	}
	setFile(t, "AWS_WEB_IDENTITY_TOKEN_FILE", "token")
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/pod")
}

func TestWithNoProfileTheMachinesRoleSigns(t *testing.T) {
	for _, kind := range []string{"container", "pod"} {
		t.Run(kind, func(t *testing.T) {
			service := serveAWS(t)
			useRole(t, service, kind)
			require.NoError(t, listWith(t, nil))
			require.Contains(t, service.last.Load().Header.Get("Authorization"), "Credential="+kind+"-key/")
		})
	}
}

// logIn leaves an SSO token that has expired and can be renewed.
func logIn(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	path := must(ssocreds.StandardCachedTokenFilepath("lab"))(t)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	token := `{"accessToken":"old","expiresAt":"2020-01-01T00:00:00Z","refreshToken":"r","clientId":"c","clientSecret":"s"}`
	require.NoError(t, os.WriteFile(path, []byte(token), 0o600))
}

func TestTheEndpointForAllServicesIsAskedForCredentials(t *testing.T) {
	for profile, signer := range map[string]string{"role": "trainer-key", "sso": "sso-key", "default": "pod-key"} {
		for _, source := range []string{"variable", "file"} {
			t.Run(profile+" by "+source, func(t *testing.T) {
				service, text := serveAWS(t), profiles+"[default]\n"
				for _, ending := range credentialServices {
					unset(t, "AWS_ENDPOINT_URL"+ending)
				}
				if source == "file" {
					unset(t, "AWS_ENDPOINT_URL")
					text = strings.ReplaceAll(text, "]\n", "]\nendpoint_url = "+service.url+"\n")
				}
				setFile(t, "AWS_CONFIG_FILE", text)
				t.Setenv("AWS_PROFILE", profile)
				useRole(t, service, "pod")
				logIn(t)
				require.NoError(t, listWith(t, nil))
				require.Contains(t, service.last.Load().Header.Get("Authorization"), "Credential="+signer)
			})
		}
	}
}

func TestAnEndpointForSTSComesBeforeTheOneForAllServices(t *testing.T) {
	tokens := serveAWS(t)
	serve(t, newMockBucket().ServeHTTP)
	t.Setenv("AWS_ENDPOINT_URL_STS", tokens.url)
	useRole(t, tokens, "pod")
	require.NoError(t, listWith(t, nil))
	require.Nil(t, tokens.last.Load())
}

func TestWithNoIdentityAPublicBucketIsRead(t *testing.T) {
	require.Equal(t, "true", os.Getenv("AWS_EC2_METADATA_DISABLED"))
	service := serveAWS(t)
	unset(t, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	require.NoError(t, listWith(t, nil))
	require.Empty(t, service.last.Load().Header.Get("Authorization"))

	setFile(t, "AWS_CONFIG_FILE", "[profile bare]\nregion = eu-west-3\n")
	require.ErrorContains(t, listWith(t, &Options{Profile: "bare"}), "getting credentials")

	serve(t, func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusForbidden, "AccessDenied", "no") })
	unset(t, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	require.ErrorContains(t, listWith(t, nil), "no credentials were found")
}

func TestTheEndpointComesFromTheSharedFile(t *testing.T) {
	general, special := serveAWS(t), serveAWS(t)
	unset(t, "AWS_ENDPOINT_URL")
	setFile(t, "AWS_CONFIG_FILE", fmt.Sprintf("[default]\nendpoint_url = %[1]s\n[profile lab]\nendpoint_url = %[1]s\nservices = lab\n"+
		"[services lab]\ns3 =\n  endpoint_url = %[2]s\n", general.url, special.url))
	for profile, service := range map[string]*mockAWS{"default": general, "lab": special} {
		t.Setenv("AWS_PROFILE", profile)
		b := openRemote(t, mockURL).objects.(*bucket)
		require.Equal(t, service.url, "http://"+b.host())
		must(b.list(t.Context(), statesFolder))(t)
		require.NotNil(t, service.last.Load())
	}
}

func TestACABundleIsTrusted(t *testing.T) {
	serve(t, http.NotFound)
	bucket := newMockBucket()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, 1, r.ProtoMajor, "a stall is told by its connection")
		bucket.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	defer server.Close()
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	require.ErrorContains(t, listWith(t, nil), "certificate")

	setFile(t, "AWS_CA_BUNDLE", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	r := openRemote(t, mockURL)
	requireHolds(t, r, trained(t).pushed(r).contents())
}

// openByName opens a remote at "localhost", and takes each connection to the mock without looking up a name.
func openByName(t *testing.T, mock, url string) *Remote {
	t.Setenv("AWS_ENDPOINT_URL", strings.Replace(mock, "127.0.0.1", "localhost", 1))
	r := openRemote(t, url)
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", strings.TrimPrefix(mock, "http://"))
	}}
	b := r.objects.(*bucket)
	b.client = s3.New(b.client.Options(), func(o *s3.Options) { o.HTTPClient = &http.Client{Transport: transport} })
	return r
}

func TestTheAddressingStyle(t *testing.T) {
	service := serveAWS(t)
	for style, host := range map[string]string{"auto": "localhost", "path": "localhost", "virtual": "bucket.localhost"} {
		setFile(t, "AWS_CONFIG_FILE", "[default]\ns3 =\n  max_concurrent_requests = 4\n  addressing_style = "+style+"\nregion = us-east-1\n")
		must(openByName(t, service.url, mockURL).objects.list(t.Context(), statesFolder))(t)
		require.Regexp(t, "^"+host+":", service.last.Load().Host)
	}
	setFile(t, "AWS_CONFIG_FILE", "[default]\ns3 =\n  addressing_style = virtaul\n")
	require.ErrorIs(t, listWith(t, nil), store.ErrInvalid)
}

const styles = "[default]\r\ns3 =\r\n\taddressing_style=path\r\n" + `
[ profile  lab ] # the cluster's
  region = eu-west-3
  s3 =
    # addressing_style = path

    addressing_style = virtual
  sts =
    addressing_style = path
[profile flat]
s3 =
addressing_style = virtual
[services other]
s3 =
  addressing_style = virtual
`

func TestTheAddressingStyleIsTheProfilesOwn(t *testing.T) {
	for profile, want := range map[string]string{"default": "path", "lab": "virtual", "flat": "", "other": ""} {
		require.Equal(t, want, addressingStyle(styles, profile), profile)
	}
}

func FuzzAddressingStyle(f *testing.F) {
	f.Add(styles, "lab")
	f.Fuzz(func(t *testing.T, text, profile string) {
		require.Contains(t, text, addressingStyle(text, profile))
	})
}

func TestADirectoryBucket(t *testing.T) {
	bucket := newMockBucket()
	mock := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Has("session"):
			fmt.Fprintf(w, "<CreateSessionResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey><SessionToken>express</SessionToken>"+
				"<Expiration>%s</Expiration></Credentials></CreateSessionResult>", time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
		case r.Header.Get("X-Amz-S3session-Token") != "express", r.Header.Get("Content-MD5") != "":
			refuse(w, http.StatusNotImplemented, "NotImplemented", "no")
		default:
			bucket.ServeHTTP(w, r)
		}
	})
	setFile(t, "AWS_CONFIG_FILE", "[default]\ns3 =\n  addressing_style = virtual\n")
	r := openByName(t, mock, "s3://runs--use1-az4--x-s3/run")
	requireHolds(t, r, trained(t).pushed(r).contents())
}

func TestABucketIsFollowedToItsRegion(t *testing.T) {
	for name, redirect := range map[string]http.HandlerFunc{
		"in a header": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(regionHeader, "eu-north-1")
			refuse(w, http.StatusMovedPermanently, "PermanentRedirect", "elsewhere")
		},
		"in the body": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region></Error>")
		},
		"when asked": func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodHead {
				w.Header().Set(regionHeader, "eu-north-1")
			}
			refuse(w, http.StatusMovedPermanently, "PermanentRedirect", "elsewhere")
		},
	} {
		t.Run(name, func(t *testing.T) {
			bucket := newMockBucket()
			var misdirected atomic.Int32
			serve(t, func(w http.ResponseWriter, r *http.Request) {
				if strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
					bucket.ServeHTTP(w, r)
					return
				}
				misdirected.Add(1)
				redirect(w, r)
			})
			r := openRemote(t, mockURL)
			requireHolds(t, r, trained(t).pushed(r).contents())
			require.LessOrEqual(t, misdirected.Load(), int32(2))
		})
	}
}

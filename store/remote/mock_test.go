package remote

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	testKey    = "AKIA-test-key"
	testSecret = "hunter2-secret"
	testToken  = "session-token"
	mockURL    = "s3://bucket/run"
)

// credentialServices are the endings of the variables that give each source of credentials an endpoint of its own.
var credentialServices = []string{"_STS", "_SSO", "_SSO_OIDC", "_SIGNIN"}

// serve points the environment at a handler on loopback, for every service.
func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	for _, service := range append([]string{""}, credentialServices...) {
		t.Setenv("AWS_ENDPOINT_URL"+service, server.URL)
	}
	t.Setenv("AWS_REGION", "us-east-1")
	t.Setenv("AWS_ACCESS_KEY_ID", testKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", testSecret)
	return server.URL
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
}

// A mockBucket is as much of S3 as a remote uses. It lists three objects to a page.
type mockBucket struct {
	mu      sync.Mutex
	objects map[string][]byte
}

func newMockBucket() *mockBucket { return &mockBucket{objects: map[string][]byte{}} }

func isListing(r *http.Request) bool { return r.URL.Query().Has("list-type") }

func (m *mockBucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/bucket"), "/")
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	sum := md5.Sum(body)
	m.mu.Lock()
	defer m.mu.Unlock()
	object, exists := m.objects[key]
	switch {
	case isListing(r):
		m.list(w, r.URL.Query().Get("prefix"), r.URL.Query().Get("continuation-token"))
	case r.Method == http.MethodDelete:
		delete(m.objects, key)
	case r.Method == http.MethodGet && !exists:
		refuse(w, http.StatusNotFound, "NoSuchKey", "no")
	case r.Method == http.MethodGet:
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(object))
	case r.Header.Get("Content-MD5") != base64.StdEncoding.EncodeToString(sum[:]) && r.Header.Get("X-Amz-Checksum-Crc32") == "":
		refuse(w, http.StatusBadRequest, "BadDigest", "no")
	case exists && r.Header.Get("If-None-Match") == "*":
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed", "no")
	default:
		m.objects[key] = body
	}
}

func (m *mockBucket) list(w io.Writer, prefix, after string) {
	type entry struct {
		Key  string
		Size int
	}
	page := struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		Name                  string
		IsTruncated           bool
		NextContinuationToken string
		Contents              []entry
	}{Name: "bucket"}
	for _, key := range slices.Sorted(maps.Keys(m.objects)) {
		if !strings.HasPrefix(key, prefix) || key <= after {
			continue
		}
		if len(page.Contents) == 3 {
			page.IsTruncated, page.NextContinuationToken = true, page.Contents[2].Key
			break
		}
		page.Contents = append(page.Contents, entry{key, len(m.objects[key])})
	}
	_ = xml.NewEncoder(w).Encode(page)
}

// set changes a variable until the test ends.
func set[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

// hurry makes the pauses between attempts short, and a stall quick to tell.
func hurry(t *testing.T) {
	set(t, &firstPause, time.Millisecond)
	set(t, &longestPause, 10*time.Millisecond)
	set(t, &shortPatience, 100*time.Millisecond)
	set(t, &stallTimeout, 400*time.Millisecond)
}

// Package offline keeps a test binary's AWS clients on loopback.
package offline

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
)

// Main runs the tests without the user's AWS settings. It refuses each name look-up and each
// request that is not for loopback, before it leaves the process, and then fails the run.
func Main(m *testing.M) {
	var refused sync.Map
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		refused.Store("a name look-up", true)
		return nil, errors.New("tests look up no names")
	}}
	deadEnd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refused.Store("a request for "+r.Host, true)
		http.Error(w, "tests reach only their own mocks", http.StatusForbidden)
	}))
	setEnvironment(deadEnd.URL)

	status := m.Run()
	deadEnd.Close()
	for attempt := range refused.Range {
		fmt.Fprintln(os.Stderr, "FAIL: refused", attempt)
		status = 1
	}
	os.Exit(status) //nolint:forbidigo // it is a test binary's main
}

// setEnvironment sends to a dead end all that a test does not point at a mock. Each of the SDK's
// clients takes its proxy from these variables, and net/http dials only loopback without one.
func setEnvironment(deadEnd string) {
	for _, setting := range os.Environ() {
		name, _, _ := strings.Cut(setting, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"HTTP_PROXY":                        deadEnd,
		"HTTPS_PROXY":                       deadEnd,
		"AWS_ENDPOINT_URL":                  deadEnd,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT": deadEnd,
		"AWS_EC2_METADATA_DISABLED":         "true",
		"AWS_CONFIG_FILE":                   os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE":       os.DevNull,
	} {
		_ = os.Setenv(name, value)
	}
}

package offline

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) { Main(m) }

// It only asks where a request would go, and sends none.
func TestAllButLoopbackLeadsToTheDeadEnd(t *testing.T) {
	for _, url := range []string{"http://service.invalid", "https://service.invalid"} {
		proxy, err := http.ProxyFromEnvironment(httptest.NewRequest(http.MethodGet, url, nil))
		require.NoError(t, err)
		require.Equal(t, os.Getenv("AWS_ENDPOINT_URL"), proxy.String())
		require.Equal(t, "127.0.0.1", proxy.Hostname())
	}
}

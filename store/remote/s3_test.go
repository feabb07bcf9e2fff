package remote

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

func TestBadURLsAreRefusedWithoutRepeatingThem(t *testing.T) {
	serve(t, func(http.ResponseWriter, *http.Request) { t.Error("Open made a request") })
	for _, url := range []string{
		"", "s3://", "s3:/bucket/x", "s3://key:hunter2@bucket/x", "s3://key:hun/ter2@bucket/x", "s3://bucket/x?secret=hunter2",
		"https://key:hunter2@127.0.0.1/x", "gs://bucket/x", "file://key:hunter2@127.0.0.1/x", "file://relative/x",
	} {
		_, err := Open(url, nil)
		require.ErrorIs(t, err, store.ErrInvalid, url)
		require.NotContains(t, err.Error(), "ter2")
	}
	for _, endpoint := range []string{"127.0.0.1:9", "http://key:hunter2@127.0.0.1:9", "http://127.0.0.1:9?hunter2"} {
		_, err := Open("s3://bucket/x", &Options{EndpointURL: endpoint})
		require.ErrorIs(t, err, store.ErrInvalid, endpoint)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestFolderURLs(t *testing.T) {
	dir := t.TempDir()
	m := newMachine(t).add("train", 1).pushed(openRemote(t, filepath.Join(dir, "a b")))
	requireHolds(t, openRemote(t, "file:///"+filepath.ToSlash(dir)+"/a%20b"), m.contents())
	_, err := m.push(openRemote(t, m.path), nil)
	require.ErrorIs(t, err, store.ErrInvalid)
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusForbidden, "AccessDenied", fmt.Sprint(r.Header.Get("Authorization"), r.Header.Get("X-Amz-Security-Token"), testSecret))
	})
	t.Setenv("AWS_SESSION_TOKEN", testToken)
	_, err := newMachine(t).pull(openRemote(t, "s3://bucket/x"), nil)
	require.ErrorContains(t, err, "AccessDenied")
	require.NotErrorIs(t, err, store.ErrNotFound)
	for _, secret := range []string{testKey, testSecret, testToken} {
		require.NotContains(t, err.Error(), secret)
	}
}

// A cutWriter drops the connection after some bytes of the body.
type cutWriter struct {
	http.ResponseWriter
	limit int
}

func (w cutWriter) Write(p []byte) (int, error) {
	if len(p) <= w.limit {
		return w.ResponseWriter.Write(p)
	}
	_, _ = w.ResponseWriter.Write(p[:w.limit])
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	panic(http.ErrAbortHandler)
}

func TestABrokenDownloadContinues(t *testing.T) {
	hurry(t)
	set(t, &longPatience, 100*time.Millisecond)
	object := noise("object", 1000)
	for _, limit := range []int{100, 0} {
		serve(t, func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(cutWriter{w, limit}, r, "", time.Now(), bytes.NewReader(object))
		})
		got := make([]byte, 900)
		err := openRemote(t, "s3://bucket").objects.read(t.Context(), "object", 50, got)
		if limit > 0 {
			require.Equal(t, object[50:950], must(got, err)(t))
		} else {
			require.Error(t, err)
			require.NotErrorIs(t, err, store.ErrCorrupt)
		}
	}
}

func TestTheServersRefusals(t *testing.T) {
	url, m := useServer(t), trained(t)
	_, err := m.push(openRemote(t, "s3://no-such-bucket/x"), nil)
	require.ErrorIs(t, err, store.ErrInvalid)

	t.Setenv("AWS_SECRET_ACCESS_KEY", testSecret)
	_, err = m.push(openRemote(t, url), nil)
	require.ErrorContains(t, err, "SignatureDoesNotMatch")
	require.NotContains(t, err.Error(), testSecret)
}

func TestNoCredentialsAreStored(t *testing.T) {
	r := openRemote(t, useServer(t))
	pusher := trained(t).pushed(r)
	written := append(must(os.ReadFile(pusher.path))(t), must(os.ReadFile(clone(t, r, nil).path))(t)...)
	for _, folder := range []string{statesFolder, dataFolder} {
		for name, size := range must(r.objects.list(t.Context(), folder))(t) {
			object := make([]byte, size)
			require.NoError(t, r.objects.read(t.Context(), name, 0, object))
			written = append(written, object...)
		}
	}
	for _, variable := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} {
		require.False(t, bytes.Contains(written, []byte(os.Getenv(variable))), variable)
	}
}

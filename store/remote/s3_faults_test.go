package remote

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

// A fault answers a request in place of the bucket.
type fault func(w http.ResponseWriter, r *http.Request, bucket http.Handler)

func refusal(status int, code string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, status, code, "not now") }
}

// halfAnswer carries out a request, and sends its headers and half its body.
func halfAnswer(w http.ResponseWriter, r *http.Request, bucket http.Handler) {
	whole := httptest.NewRecorder()
	bucket.ServeHTTP(whole, r)
	if whole.Body.Len() == 0 {
		return
	}
	maps.Copy(w.Header(), whole.Header())
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
}

var faults = map[string]fault{
	"throttled": refusal(http.StatusServiceUnavailable, "SlowDown"),
	"too many":  refusal(http.StatusTooManyRequests, "TooManyRequests"),
	"conflict":  refusal(http.StatusConflict, "ConditionalRequestConflict"),
	"gateway": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "<html><br>Bad Gateway", http.StatusBadGateway)
	},
	"dropped": func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
	"cut": func(w http.ResponseWriter, r *http.Request, bucket http.Handler) {
		halfAnswer(w, r, bucket)
		panic(http.ErrAbortHandler)
	},
	"stalled": func(w http.ResponseWriter, r *http.Request, bucket http.Handler) {
		halfAnswer(w, r, bucket)
		<-r.Context().Done()
	},
}

func TestEachKindOfRequestOutlastsEachFault(t *testing.T) {
	hurry(t)
	m := trained(t)
	want := m.contents()
	for name, fail := range faults {
		t.Run(name, func(t *testing.T) {
			bucket := newMockBucket()
			var failed sync.Map
			serve(t, func(w http.ResponseWriter, r *http.Request) {
				kind := fmt.Sprint(r.Method, isListing(r), strings.HasSuffix(r.URL.Path, ".pack"), strings.Contains(r.URL.Path, statesFolder))
				if _, before := failed.LoadOrStore(kind, true); before {
					bucket.ServeHTTP(w, r)
				} else {
					fail(w, r, bucket)
				}
			})
			r := openRemote(t, mockURL)
			must(m.push(r, nil))(t)
			requireHolds(t, r, want)
		})
	}
}

func TestAListingThatEndsEarlyIsNotTakenForAWholeOne(t *testing.T) {
	hurry(t)
	bucket := newMockBucket()
	bucket.objects["run/data/a"], bucket.objects["run/data/b"] = []byte("1"), []byte("22")
	var whole strings.Builder
	bucket.list(&whole, "", "")
	var cut atomic.Int64
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		if n := cut.Swap(0); n > 0 {
			fmt.Fprint(w, whole.String()[:n])
		} else {
			bucket.ServeHTTP(w, r)
		}
	})
	objects := openRemote(t, mockURL).objects
	for n := 1; n < whole.Len(); n++ {
		cut.Store(int64(n))
		require.Equal(t, map[string]int{"data/a": 1, "data/b": 2}, must(objects.list(t.Context(), dataFolder))(t), "cut at %d", n)
	}
}

// inMemory answers a client's requests without a socket, so that a test can use a clock of its own.
type inMemory http.HandlerFunc

func (h inMemory) Do(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, r)
	return w.Result(), nil
}

func TestThrottlingIsRiddenOutForMinutes(t *testing.T) {
	serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request reached the socket") })
	for _, c := range []struct {
		lasts       time.Duration
		maxAttempts string
		want        string
	}{{4 * time.Minute, "", ""}, {time.Hour, "", "after 5m"}, {time.Hour, "2", "at attempt 2,"}} {
		t.Setenv("AWS_MAX_ATTEMPTS", c.maxAttempts)
		synctest.Test(t, func(t *testing.T) {
			b, start, requests := openRemote(t, mockURL).objects.(*bucket), time.Now(), 0
			b.client = s3.New(b.client.Options(), func(o *s3.Options) {
				o.HTTPClient = inMemory(func(w http.ResponseWriter, _ *http.Request) {
					requests++
					if time.Since(start) < c.lasts {
						refuse(w, http.StatusServiceUnavailable, "SlowDown", "not now")
					}
				})
			})
			err := b.create(t.Context(), "object", []byte("x"))
			require.Less(t, requests, 50)
			if c.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.want)
				require.ErrorContains(t, err, "SlowDown")
			}
		})
	}
}

func TestASlowUploadIsNoStall(t *testing.T) {
	hurry(t)
	var requests atomic.Int32
	serve(t, func(_ http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		for range 12 {
			time.Sleep(stallTimeout / 8)
			_, _ = io.CopyN(io.Discard, r.Body, 2<<20)
		}
		_, _ = io.Copy(io.Discard, r.Body)
	})
	require.NoError(t, openRemote(t, mockURL).objects.create(t.Context(), "object", make([]byte, 48<<20)))
	require.EqualValues(t, 1, requests.Load())
}

func TestAnAnswerOfAnotherKindIsAnError(t *testing.T) {
	hurry(t)
	for _, page := range []string{
		"", "ok", "<html><body>Sign in</body></html>", "<!DOCTYPE html><html><br>Sign in", `{"status":"ok"}`,
		"<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>",
		"<ListBucketResult><Name>bucket</Name><IsTruncated>true</IsTruncated></ListBucketResult>",
	} {
		serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) })
		r := openRemote(t, mockURL)
		_, pulling := newMachine(t).pull(r, nil)
		for _, err := range []error{pulling, r.objects.read(t.Context(), "object", 1, make([]byte, 2))} {
			require.Error(t, err, page)
			require.NotErrorIs(t, err, store.ErrNotFound, page)
			require.NotErrorIs(t, err, store.ErrCorrupt, page)
		}
	}
}

func TestAServiceThatListsOnlyWholeFolders(t *testing.T) {
	bucket := newMockBucket()
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		if isListing(r) && !strings.HasSuffix(r.URL.Query().Get("prefix"), "/") {
			refuse(w, http.StatusBadRequest, "InvalidRequest", "the prefix must end in a delimiter")
		} else {
			bucket.ServeHTTP(w, r)
		}
	})
	r, m := openRemote(t, mockURL), trained(t)
	_, err := m.push(with(r, failPublishing), nil)
	require.ErrorIs(t, err, errInjected)
	require.Less(t, must(m.push(r, nil))(t).Bytes, 20<<10, "it finds the packs that were sent")
	requireHolds(t, r, m.contents())
}

func TestAnEndpointThatNeverAnsweredIsSoonGivenUp(t *testing.T) {
	hurry(t)
	serve(t, http.NotFound)
	server := httptest.NewServer(nil)
	server.Close()
	_, err := newMachine(t).pull(must(Open(mockURL, &Options{EndpointURL: server.URL}))(t), nil)
	require.ErrorContains(t, err, "gave up")
	require.NotErrorIs(t, err, store.ErrNotFound)
}

func TestCancellingEndsTheWaitForARetry(t *testing.T) {
	set(t, &firstPause, time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	serve(t, func(w http.ResponseWriter, _ *http.Request) {
		time.AfterFunc(50*time.Millisecond, cancel)
		refuse(w, http.StatusServiceUnavailable, "SlowDown", "not now")
	})
	_, err := openRemote(t, mockURL).Pull(ctx, newMachine(t).path, nil)
	require.ErrorIs(t, err, context.Canceled)
}

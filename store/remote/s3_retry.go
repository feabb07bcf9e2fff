package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/samplestore/samplestore/internal/blocks"
)

// The SDK's retries count attempts and end at a response's headers. These go by time, and cover its body too.
// Tests shorten them.
var (
	// stallTimeout is how long a connection may pass no byte either way.
	stallTimeout = time.Minute
	// longPatience is for throttling and outages, and shortPatience for what is more likely a wrong setting.
	longPatience, shortPatience = 5 * time.Minute, 5 * time.Second
	firstPause, longestPause    = 100 * time.Millisecond, 15 * time.Second
)

var errBrokeOff = errors.New("the download broke off")

// request repeats an attempt for as long as its failure may pass, and follows the bucket to its region.
func (b *bucket) request(ctx context.Context, attempt func(options func(*s3.Options)) error) error {
	start, pause, redirected := time.Now(), firstPause, false
	for attempts := 1; ; attempts++ {
		region := *b.region.Load()
		credentials, err := b.keys.provider(ctx)
		options := func(o *s3.Options) { o.Region, o.Credentials = region, credentials }
		if err == nil {
			err = attempt(options)
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		if home := b.homeRegion(ctx, err, options); home != "" && home != region && !redirected {
			b.region.Store(&home)
			redirected = true
			continue
		}
		patience := b.patience(err)
		if patience == 0 {
			return err
		}
		if time.Since(start) >= patience || b.maxAttempts > 0 && attempts >= b.maxAttempts {
			return &exhausted{err, attempts, time.Since(start)}
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return ctx.Err()
		}
		pause = min(2*pause, longestPause)
	}
}

// exhausted is the last failure of a request that was given up.
type exhausted struct {
	error
	attempts int
	spent    time.Duration
}

func (e *exhausted) Unwrap() error { return e.error }

func (e *exhausted) effort() string {
	return fmt.Sprintf("gave up at attempt %d, after %v", e.attempts, e.spent.Round(time.Second))
}

// patience returns how long to keep trying a request that fails with err.
func (b *bucket) patience(err error) time.Duration {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	_, network := errors.AsType[*net.OpError](err)
	_, garbled := errors.AsType[*xml.SyntaxError](err)
	_, throttled := retry.DefaultThrottleErrorCodes[codeOf(err)]
	switch status := statusOf(err); {
	case untrusted, status == http.StatusNotImplemented:
		return 0
	case throttled, status >= http.StatusInternalServerError, status == http.StatusTooManyRequests,
		status == http.StatusConflict, // with a write of the same name, which may yet fail
		status == http.StatusRequestTimeout, codeOf(err) == "RequestTimeout",
		errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, errBrokeOff), blocks.OutOfDescriptors(err),
		(unsent || network || errors.Is(err, io.ErrUnexpectedEOF)) && b.answered.Load():
		return longPatience
	case unsent, garbled, retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool():
		return shortPatience
	}
	return 0
}

const regionHeader = "X-Amz-Bucket-Region"

// homeRegion returns the bucket's region if err is a refusal that names it, or that says to ask.
func (b *bucket) homeRegion(ctx context.Context, err error, options func(*s3.Options)) string {
	if errors.Is(err, errCredentials) {
		return ""
	}
	misdirected := statusOf(err) == http.StatusMovedPermanently || codeOf(err) == "IllegalLocationConstraintException"
	if region := regionOf(err); region != "" || !misdirected {
		return region
	}
	found, err := b.client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &b.name}, options)
	if err != nil {
		return regionOf(err)
	}
	return aws.ToString(found.BucketRegion)
}

// responseOf returns the answer that caused an error, which is empty if there was none.
func responseOf(err error) *http.Response {
	failure, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || failure.Response == nil || failure.Response.Response == nil {
		return new(http.Response)
	}
	return failure.Response.Response
}

func statusOf(err error) int { return responseOf(err).StatusCode }

func regionOf(err error) string { return responseOf(err).Header.Get(regionHeader) }

func codeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// An observer sees a bucket's answers before the SDK does.
type observer struct {
	aws.HTTPClient
	bucket *bucket
}

// Do also copies to the header a region that a refusal names only in its body, which the SDK drops.
func (o observer) Do(request *http.Request) (*http.Response, error) {
	response, err := o.HTTPClient.Do(request)
	if err != nil {
		return nil, err
	}
	o.bucket.answered.Store(true)
	if response.StatusCode != http.StatusBadRequest {
		return response, nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil {
		return nil, err
	}
	var refusal struct{ Region string }
	_ = xml.Unmarshal(body, &refusal) // the SDK reports what is wrong with it
	response.Header.Set(regionHeader, cmp.Or(response.Header.Get(regionHeader), refusal.Region))
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// timeOutStalls makes a transport's connections fail once they have stalled.
// The SDK's own timeout looks only at reads, and so would end a slow upload.
func timeOutStalls(transport *http.Transport) {
	dial, timeout := transport.DialContext, stallTimeout
	transport.MaxIdleConnsPerHost = parallelReads
	// Under HTTP/2, pings and other requests would keep a stalled one's connection alive.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	transport.TLSClientConfig.NextProtos = nil
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return timedConn{conn, timeout}, nil
	}
}

// A timedConn puts off the deadline of both directions with each read and write.
type timedConn struct {
	net.Conn
	timeout time.Duration
}

func (c timedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout)) // it fails only if the read will
	return c.Conn.Read(p)
}

func (c timedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(p)
}

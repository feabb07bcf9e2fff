package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/samplestore/samplestore/store/internal/replica"
)

// s3 is a backend under a prefix of a bucket. Its client retries failed requests.
type s3 struct {
	client         minio.Core
	keys           *keyring
	bucket, prefix string // the prefix is empty or ends in a slash
}

// openS3 takes what follows s3://. As in other S3 tools, the prefix is literal and not percent-encoded.
func openS3(location string, o Options) (*s3, error) {
	bucket, prefix, _ := strings.Cut(location, "/")
	if strings.ContainsAny(bucket, "@:") || strings.Contains(location, "?") {
		return nil, invalidf("an S3 URL is s3://BUCKET/PREFIX, with no credentials, port or query; " +
			"set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL for those")
	}
	if err := s3utils.CheckValidBucketName(bucket); err != nil {
		return nil, invalidf("an S3 URL is s3://BUCKET/PREFIX: %v", err)
	}
	if prefix = path.Clean("/" + prefix)[1:]; prefix != "" {
		prefix += "/"
	}
	client, keys, err := newClient(o)
	if err != nil {
		return nil, err
	}
	return &s3{minio.Core{Client: client}, keys, bucket, prefix}, nil
}

func (b *s3) create(ctx context.Context, name string, data []byte) error {
	// The server checks the body against its MD5, so that it need not be hashed for the signature too.
	options := minio.PutObjectOptions{DisableContentSha256: true}
	options.SetMatchETagExcept("*")
	sum := md5.Sum(data)
	_, err := b.client.PutObject(ctx, b.bucket, b.prefix+name, bytes.NewReader(data), int64(len(data)),
		base64.StdEncoding.EncodeToString(sum[:]), "", options)
	return b.explain("writing", name, err)
}

// maxStalls is how often in a row a download may break off without a byte.
const maxStalls = 3

// read continues a body that breaks off, which the client does not.
func (b *s3) read(ctx context.Context, name string, offset int, dst []byte) (err error) {
	for stalls := 0; len(dst) > 0 && stalls < maxStalls; stalls++ {
		var options minio.GetObjectOptions
		options.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+len(dst)-1))
		body, info, _, getErr := b.client.GetObject(ctx, b.bucket, b.prefix+name, options)
		if getErr != nil {
			return b.explain("reading", name, getErr)
		}
		if info.Size >= 0 && info.Size < int64(len(dst)) {
			return errors.Join(errCutShort, body.Close())
		}
		var n int
		n, err = io.ReadFull(body, dst)
		_ = body.Close()
		if offset, dst = offset+n, dst[n:]; n > 0 {
			stalls = -1
		}
	}
	return b.explain("reading", name, err)
}

func (b *s3) list(ctx context.Context, prefix string) (map[string]int, error) {
	sizes := map[string]int{}
	for object := range b.client.ListObjectsIter(ctx, b.bucket, minio.ListObjectsOptions{Prefix: b.prefix + prefix}) {
		if object.Err != nil {
			return nil, b.explain("listing", prefix, object.Err)
		}
		sizes[strings.TrimPrefix(object.Key, b.prefix)] = int(object.Size)
	}
	return sizes, ctx.Err() // the iterator ends silently when cancelled
}

func (b *s3) remove(ctx context.Context, name string) error {
	return b.explain("deleting", name, b.client.RemoveObject(ctx, b.bucket, b.prefix+name, minio.RemoveObjectOptions{}))
}

// explain keeps only the text of a client's error, without the keys that a server may have echoed.
func (b *s3) explain(doing, name string, err error) error {
	if err == nil {
		return nil
	}
	var sentinel error
	var response minio.ErrorResponse
	text := err.Error()
	if errors.As(err, &response) {
		text = fmt.Sprintf("%s (%s)", strings.TrimSuffix(text, "."), cmp.Or(response.Code, http.StatusText(response.StatusCode)))
	}
	switch {
	case response.Code == minio.NoSuchBucket:
		// Not store.ErrNotFound, which a job would take for its first start.
		return invalidf("%s has no bucket %q", b.client.EndpointURL().Host, b.bucket)
	case response.Code == minio.NoSuchKey:
		sentinel = fs.ErrNotExist
	case response.StatusCode == http.StatusPreconditionFailed, response.Code == "ConditionalRequestConflict":
		sentinel = fs.ErrExist
	case response.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return errCutShort
	case response.StatusCode == http.StatusForbidden && b.keys.anonymous():
		text += "; no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
	}
	return replica.Errorf(sentinel, "%s %s: %s", doing, name, b.keys.redact(text))
}

package remote

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/samplestore/samplestore/internal/errs"
)

// A bucket is a backend under a prefix in S3-compatible storage.
type bucket struct {
	name, prefix string // the prefix is empty or ends in a slash
	client       *s3.Client
	keys         *keyring
	maxAttempts  int                    // of a request, or 0 for no limit but time
	region       atomic.Pointer[string] // as configured, until the service names another
	answered     atomic.Bool            // whether the service has ever done so
}

var bucketPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,253}[A-Za-z0-9]$`)

// openBucket takes what follows s3://. As in other S3 tools, the prefix is literal and not percent-encoded.
func openBucket(location string, o Options) (*bucket, error) {
	name, prefix, _ := strings.Cut(location, "/")
	if strings.ContainsAny(name, "@:") || strings.Contains(location, "?") {
		return nil, errs.Invalidf("an S3 URL is s3://BUCKET/PREFIX, with no credentials, port or query; " +
			"set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL for those")
	}
	if !bucketPattern.MatchString(name) {
		return nil, errs.Invalidf("an S3 URL is s3://BUCKET/PREFIX, where BUCKET has three or more letters, digits, dots and hyphens")
	}
	b := &bucket{name: name, prefix: path.Clean("/" + prefix)[1:]}
	if b.prefix != "" {
		b.prefix += "/"
	}
	return b, b.configure(o)
}

// isDirectoryBucket reports whether it is one of S3 Express One Zone, or an access point for one.
func (b *bucket) isDirectoryBucket() bool {
	return strings.HasSuffix(b.name, "--x-s3") || strings.HasSuffix(b.name, "--xa-s3")
}

func (b *bucket) create(ctx context.Context, name string, data []byte) error {
	input := s3.PutObjectInput{Bucket: &b.name, Key: new(b.prefix + name), IfNoneMatch: new("*")}
	// Every other service checks an MD5, and some mishandle the newer checksums.
	if b.isDirectoryBucket() {
		sum := crc32.NewIEEE()
		sum.Write(data)
		input.ChecksumCRC32 = new(base64.StdEncoding.EncodeToString(sum.Sum(nil)))
	} else {
		sum := md5.Sum(data)
		input.ContentMD5 = new(base64.StdEncoding.EncodeToString(sum[:]))
	}
	err := b.request(ctx, func(options func(*s3.Options)) error {
		input.Body = bytes.NewReader(data)
		_, err := b.client.PutObject(ctx, &input, options)
		return err
	})
	if statusOf(err) == http.StatusPreconditionFailed {
		return fmt.Errorf("writing %s: %w", name, fs.ErrExist)
	}
	return b.explain("writing", name, err)
}

// read continues a body that breaks off or stalls.
func (b *bucket) read(ctx context.Context, name string, offset int, dst []byte) (err error) {
	for len(dst) > 0 && err == nil {
		err = b.request(ctx, func(options func(*s3.Options)) error {
			n, err := b.readOnce(ctx, name, offset, dst, options)
			offset, dst = offset+n, dst[n:]
			if n > 0 {
				return nil // the rest is a new request, with all its time
			}
			return err
		})
	}
	switch {
	case errors.Is(err, errCutShort), statusOf(err) == http.StatusRequestedRangeNotSatisfiable:
		return errCutShort
	case codeOf(err) == "NoSuchKey":
		return fmt.Errorf("reading %s: %w", name, fs.ErrNotExist)
	}
	return b.explain("reading", name, err)
}

func (b *bucket) readOnce(ctx context.Context, name string, offset int, dst []byte, options func(*s3.Options)) (int, error) {
	last := offset + len(dst) - 1
	input := s3.GetObjectInput{Bucket: &b.name, Key: new(b.prefix + name), Range: new(fmt.Sprintf("bytes=%d-%d", offset, last))}
	object, err := b.client.GetObject(ctx, &input, options)
	if err != nil {
		return 0, err
	}
	defer object.Body.Close()
	var from, to int
	_, err = fmt.Sscanf(aws.ToString(object.ContentRange), "bytes %d-%d", &from, &to)
	ranged := err == nil
	switch {
	case from != offset, !ranged && aws.ToInt64(object.ContentLength) != int64(len(dst)):
		return 0, errors.New("the answer is not the part of the object that was asked for; check the endpoint and any proxy")
	case ranged && to < last:
		return 0, errCutShort
	}
	n, err := io.ReadFull(object.Body, dst)
	if err != nil {
		return n, fmt.Errorf("%w: %w", errBrokeOff, err)
	}
	return n, nil
}

func (b *bucket) list(ctx context.Context, prefix string) (map[string]int, error) {
	sizes, err := b.listUnder(ctx, prefix, prefix)
	folder, start := path.Split(prefix)
	if status := statusOf(err); start != "" && (status == http.StatusBadRequest || status == http.StatusNotImplemented) {
		sizes, err = b.listUnder(ctx, folder, prefix) // some services list only whole folders
	}
	return sizes, b.explain("listing", prefix, err)
}

// listUnder asks for the names with one prefix, and keeps those with another.
func (b *bucket) listUnder(ctx context.Context, asked, kept string) (map[string]int, error) {
	sizes := map[string]int{}
	input := s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(b.prefix + asked)}
	for {
		var page *s3.ListObjectsV2Output
		err := b.request(ctx, func(options func(*s3.Options)) (err error) {
			page, err = b.client.ListObjectsV2(ctx, &input, options)
			return err
		})
		if err != nil {
			return nil, err
		}
		// The SDK takes any page of XML, or an empty one, for a listing of nothing.
		if page.Name == nil && page.IsTruncated == nil {
			return nil, errors.New("the answer is not a listing of a bucket; check the endpoint and any proxy")
		}
		for _, object := range page.Contents {
			if key := aws.ToString(object.Key); strings.HasPrefix(key, b.prefix+kept) {
				sizes[key[len(b.prefix):]] = int(aws.ToInt64(object.Size))
			}
		}
		if !aws.ToBool(page.IsTruncated) {
			return sizes, nil
		}
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(input.ContinuationToken) {
			return nil, errors.New("the listing is incomplete, and the service gives no way to continue it")
		}
		input.ContinuationToken = page.NextContinuationToken
	}
}

func (b *bucket) remove(ctx context.Context, name string) error {
	err := b.request(ctx, func(options func(*s3.Options)) error {
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: new(b.prefix + name)}, options)
		return err
	})
	if codeOf(err) == "NoSuchKey" {
		return nil
	}
	return b.explain("deleting", name, err)
}

// explain keeps only the text of a client's error, without the keys that a server may have echoed.
func (b *bucket) explain(doing, name string, err error) error {
	if err == nil {
		return nil
	}
	if codeOf(err) == "NoSuchBucket" {
		// Not store.ErrNotFound, which a job would take for its first start.
		return errs.Invalidf("%s has no bucket %q", b.host(), b.name)
	}
	text := err.Error()
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && !errors.Is(err, errCredentials) {
		text = fmt.Sprintf("%s (%s)", strings.TrimSuffix(refusal.ErrorMessage(), "."), refusal.ErrorCode())
	}
	if spent, ok := errors.AsType[*exhausted](err); ok {
		text += "; " + spent.effort()
	}
	switch region := regionOf(err); {
	case statusOf(err) == http.StatusForbidden && b.keys.anonymous():
		text += "; no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
	case statusOf(err) == http.StatusMovedPermanently && region != "":
		text += fmt.Sprintf("; the bucket is in %s, which %s does not serve", region, b.host())
	}
	return errors.New(doing + " " + name + ": " + b.keys.redact(text))
}

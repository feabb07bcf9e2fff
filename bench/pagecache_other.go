//go:build !linux

package main

import "errors"

func evictFile(string) error { return errors.New("rows with a cold cache need Linux") }

func cachedPages(string) (cached, pages int, err error) { return 0, 0, nil }

func touchFreeMemory(int) error { return nil }

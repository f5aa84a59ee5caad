package spool

import "os"

func watch(string) *os.File { return nil }

func free(*os.File, int64) {}

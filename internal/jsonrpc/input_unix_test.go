//go:build unix

package jsonrpc_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestOnlyAPipeOrASocketLeadsToAClient(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	pipeEnd, pipe, err := os.Pipe()
	must(err)
	defer pipeEnd.Close()
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	must(err)
	file, err := os.Create(filepath.Join(t.TempDir(), "replies.jsonl"))
	must(err)
	device, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	must(err)

	for replies, want := range map[*os.File]bool{
		pipe:                                  true,
		os.NewFile(uintptr(socket), "socket"): true,
		file:                                  false,
		device:                                false,
	} {
		if got := hangsUp(t, message+"\n", time.Minute, replies); got != want {
			t.Errorf("with replies to %s, hung up is %v", replies.Name(), got)
		}
		must(replies.Close())
	}
}

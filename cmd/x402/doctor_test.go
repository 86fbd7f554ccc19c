package main

import (
	"strings"
	"testing"
	"time"

	"x402.example/x402/protocol"
)

func TestDoctorReportsClockSkew(t *testing.T) {
	for lead, want := range map[time.Duration]finding{
		2 * time.Second:   {Status: healthy, Message: "within 2s of base"},
		-30 * time.Second: {Status: doubtful, Message: "30s behind base"},
		-2 * time.Minute:  {Status: broken, Message: "2m0s behind base"},
		2 * time.Minute:   {Status: doubtful, Message: "2m0s ahead of base"},
	} {
		var d doctor
		d.checkClock(probe{network: protocol.Base, lead: lead})
		if got := d.findings[0]; got.Status != want.Status || !strings.HasPrefix(got.Message, want.Message) {
			t.Errorf("a lead of %s gives %v", lead, got)
		}
	}
}

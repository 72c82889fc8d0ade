"""Count the calls of the default loop: evaluate, align, compare on as many new labels, and gate."""

from benchmarks.common import fresh_store, loopback
from testbed.endpoint import Endpoint

NOISES = (0.0, 0.05)


def main():
    with Endpoint() as endpoint:
        loopback(endpoint.url)
        from testbed.loop import WAYS, run_loop

        print("| Compared | Noise | evaluate | align | compare | gate | All | Decisions |")
        for noise in NOISES:
            for way in WAYS:
                with fresh_store():
                    calls, decisions = run_loop(endpoint, way, noise=noise)
                counts = " | ".join(f"{n:.1f}" for n in [*calls.values(), sum(calls.values())])
                print(f"| {way} | {noise:.0%} | {counts} | {', '.join(decisions)} |", flush=True)


if __name__ == "__main__":
    main()

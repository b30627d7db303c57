"""The entry point of the `kb` program."""

import gc


def run() -> None:
    # Imports make many lasting objects and little garbage: collecting often, or at exit, only costs time.
    gc.set_threshold(200_000, 10, 10)
    from kb.cli import main

    try:
        main(prog_name="kb")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()

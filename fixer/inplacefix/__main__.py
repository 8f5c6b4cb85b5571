import gc


def main() -> None:
    # Imports and syntax trees make millions of objects and no garbage; the default would scan them over and over.
    gc.set_threshold(50_000)
    from inplacefix.cli.app import run

    try:
        run()
    finally:
        gc.freeze()  # spares the scans at exit


if __name__ == "__main__":
    main()

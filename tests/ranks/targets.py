"""A table of other targets for images in class folders."""

TASKS = {
    "multilabel": "--task multilabel --label-column first,odd",
    "regression": "--task regression --label-column size,number",
}


def write_targets(folder, table):
    """Lists the images in the class folders of `folder`, with some targets missing."""
    lines = ["path,first,odd,size,number"]
    for number, file in enumerate(sorted(folder.glob("*/*"))):
        kind = sorted(folder.iterdir()).index(file.parent)
        odd, size = ("", "") if number % 5 == 0 else (kind % 2, 100 + 10 * kind)
        lines.append(f"{file},{int(kind == 0)},{odd},{size},{number}")
    table.write_text("\n".join(lines))
    return table

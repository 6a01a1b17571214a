"""Saves cables.xlsx, with a title, a number for a port, and devices on a second sheet."""

import openpyxl

if __name__ == "__main__":
    workbook = openpyxl.Workbook()
    sheets: dict[str, list[list[object]]] = {
        "Cabling": [
            ["Hall 2"],
            [],
            [None, "From", "From port", "To", "To port", "Speed (Gbps)"],
            [None, "a1", 7, "b1", "eth0", 400],
        ],
        "Devices": [["Hostname", "Role", "Site"], ["a1", "leaf", "north"]],
    }
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save("cables.xlsx")

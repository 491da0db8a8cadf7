"""Pins the images that must run main's version."""

from advisor.generators.overlay import Overlay


def pin_images(overlay: Overlay) -> None:
    """Any n8n command migrates the database, so one newer job would break the others."""
    base, version = overlay.base, overlay.version
    pinned, built = [], []
    for service in (base.main, *base.database_clients, *base.deployment.runners):
        differs = service.version not in (None, version)
        if not (service.floats or (differs and service is not base.main)):
            continue
        if base.services[service.name].is_built:
            built.append(service.name)
        elif version:
            fields = overlay.services.get(service.name, {})
            overlay.services[service.name] = {"image": service.format_image(version)} | fields
            pinned.append(service.name)
    if pinned:
        overlay.add_change("image-version", f"Pinned to {version}: {', '.join(pinned)}.")
    if built:
        text = f"Pin the FROM line in the Dockerfile of {', '.join(built)} to main's version."
        overlay.steps.append((text, ""))

export function sessionsPage() {}

plugins {
    kotlin("jvm") version "2.3.20"
    application
}

repositories {
    mavenLocal()
    mavenCentral()
}

val cortenVersion: String by project

dependencies {
    implementation("dev.corten:corten-models:$cortenVersion")
    implementation(platform("dev.corten:corten-bom:$cortenVersion"))
    implementation("dev.corten:corten-kotlin")
}

kotlin.compilerOptions.allWarningsAsErrors = true

application {
    mainClass = "ClassifyKt"
    applicationDefaultJvmArgs = listOf("--enable-native-access=ALL-UNNAMED")
}
